_base_ = "frcnn_vgg16_citypersons.py"

load_from = "work_dirs/frcnn_vgg16/final.pth"  # where training widerperson/frcnn_vgg16 leaves it
model = dict(init_cfg=None)
optim_wrapper = dict(optimizer=dict(lr=0.0005))
