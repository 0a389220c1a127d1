train_cfg = dict(type="PedestrianTrainLoop", max_iters=180_000, val_interval=20_000)
optim_wrapper = dict(
    type="PedestrianOptimWrapper",
    optimizer=dict(type="SGD", lr=0.01, momentum=0.9, weight_decay=0.0005),
    clip_grad=dict(max_norm=10),  # not in the paper, nor is the warm-up: see docs/detectors.md
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[120_000], gamma=0.1),
]
auto_scale_lr = dict(enable=False, base_batch_size=2)
