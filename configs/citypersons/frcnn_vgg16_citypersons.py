_base_ = "../widerperson/frcnn_vgg16.py"

benchmark = "citypersons"
data_root = "data/CityPersons"
input_size = (2662, 1331)  # 1.3 times 2048 by 1024
_base_.train_dataloader.dataset.pipeline[2].scale = input_size
_base_.val_dataloader.dataset.pipeline[1].scale = input_size
_base_.test_dataloader.dataset.pipeline[1].scale = input_size

train_cfg = dict(max_iters=60_000, val_interval=10_000)
optim_wrapper = dict(optimizer=dict(lr=0.001))
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[40_000], gamma=0.1),
]
