_base_ = "../widerperson/frcnn_vgg16.py"

train_dataloader = dict(dataset=dict(fraction=1 / 8))
