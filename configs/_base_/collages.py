# The training that the crowd detector and its rivals from mmdet share, so that they compare.
_base_ = ["data.py", "imagenet_input.py", "runtime.py"]

train_dataloader = dict(batch_size=16, batch_sampler=None)  # all collages have one shape
_base_.train_dataloader.dataset.pipeline[2:4] = [  # in place of the resize and the flip
    dict(type="PasteCrowds", prob=0.3),
    dict(type="RandomCollage", size=(800, 800)),
    dict(type="RandomFlip", prob=0.5),
    dict(type="RandomColours"),
]

# 60 passes over WiderPerson's 8,000 images.
train_cfg = dict(type="PedestrianTrainLoop", max_iters=30_000, val_interval=5000, images_per_pass=8)
optim_wrapper = dict(
    type="PedestrianOptimWrapper",
    optimizer=dict(type="AdamW", lr=0.0005, weight_decay=0.05),
    paramwise_cfg=dict(
        custom_keys=dict(backbone=dict(lr_mult=0.2)), norm_decay_mult=0, bias_decay_mult=0
    ),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=500),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),  # ends wherever max_iters does
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
default_hooks = dict(checkpoint=dict(interval=1000))

model = dict(data_preprocessor=dict(non_blocking=True))
