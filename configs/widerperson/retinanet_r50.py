_base_ = ["../_base_/data.py", "../_base_/imagenet_input.py", "../_base_/runtime.py"]

model = dict(
    type="RetinaNet",
    init_cfg=dict(type="ImageNet", weights="timm/resnet50.tv_in1k"),
    backbone=dict(type="DilatedResNet", depth=50, stride=16, out_stages=(3, 4, 5)),
    neck=dict(
        type="FPN",
        in_channels=[512, 1024, 2048],
        out_channels=256,
        add_extra_convs="on_input",
        relu_before_extra_convs=True,
        num_outs=5,
    ),
    bbox_head=dict(
        type="Float32RetinaHead",
        num_classes=1,
        in_channels=256,
        anchor_generator=dict(
            type="AnchorGenerator",
            octave_base_scale=4,
            scales_per_octave=3,
            ratios=[2.44],  # height over width
            strides=[8, 16, 32, 64, 128],
        ),
        loss_cls=dict(type="FocalLoss", use_sigmoid=True, gamma=2.0, alpha=0.25),
        loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
    ),
    train_cfg=dict(
        assigner=dict(
            type="CrowdAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4, match_every_target=True
        ),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=10_000,  # for each level; a crowd fills the usual 1,000 with a hundred people
        score_thr=0.05,
        nms=dict(type="nms", iou_threshold=0.5),
        max_per_img=1000,
        min_bbox_size=0,
    ),
)

train_dataloader = dict(batch_size=16)
train_cfg = dict(type="PedestrianTrainLoop", max_iters=25_000, val_interval=5000, images_per_pass=4)
optim_wrapper = dict(
    type="PedestrianOptimWrapper",
    optimizer=dict(type="SGD", lr=0.02, momentum=0.9, weight_decay=0.0005),
    clip_grad=dict(max_norm=10),  # not in the paper, nor is the warm-up: see docs/detectors.md
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[16_000, 21_000], gamma=0.1),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
default_hooks = dict(checkpoint=dict(interval=500))
