_base_ = "../widerperson/frcnn_vgg16.py"

benchmark = "caltech"
data_root = "data/Caltech"
input_size = (1280, 960)  # twice 640 by 480
_base_.train_dataloader.dataset.pipeline[2].scale = input_size
_base_.val_dataloader.dataset.pipeline[1].scale = input_size
_base_.test_dataloader.dataset.pipeline[1].scale = input_size
val_dataloader = test_dataloader = dict(dataset=dict(split="test"))  # Caltech has no val

train_cfg = dict(max_iters=120_000, val_interval=20_000)
optim_wrapper = dict(optimizer=dict(lr=0.001))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[80_000], gamma=0.1),
]
