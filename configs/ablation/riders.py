_base_ = "../widerperson/frcnn_vgg16.py"

train_dataloader = dict(dataset=dict(also_train_on=["rider"]))
