# The crowd detector, small enough to train on a laptop's CPU on a COCO folder of your own.
_base_ = "../widerperson/crowd_r50.py"

data_root = None
input_size = (960, 544)  # for detecting; training zooms to the people
_base_.val_dataloader.dataset.pipeline[1].scale = input_size
_base_.test_dataloader.dataset.pipeline[1].scale = input_size

model = dict(
    init_cfg=dict(type="COCO", weights="facebook/detr-resnet-50"),
    backbone=dict(frozen_to=5),  # all of it, so that it keeps what it knows. With 2, it learns.
    neck=dict(out_channels=96, add_extra_convs="on_output"),
    bbox_head=dict(stacked_convs=2),
    test_cfg=dict(large_person_px=256),  # they hardly fit in its collages
)

train_dataloader = dict(batch_size=4, num_workers=0)
_base_.train_dataloader.dataset.pipeline[2:4] = [
    dict(type="PasteCrowds", prob=0.9),
    dict(type="RandomCollage", size=(384, 448)),
]
val_dataloader = test_dataloader = dict(num_workers=0)

train_cfg = dict(max_iters=2400, val_interval=100_000)
optim_wrapper = dict(
    optimizer=dict(type="MuonAdamW", lr=0.001),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.012, muon=False))),
    clip_grad=None,
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=50),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),
]
auto_scale_lr = dict(base_batch_size=4)
default_hooks = dict(checkpoint=dict(interval=500))
