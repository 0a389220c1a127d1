# mmdet's GFL (Li et al., 2020) on ResNet-50, trained as the crowd detector is. Not in the paper.
_base_ = "../_base_/collages.py"

model = dict(
    type="GFL",
    init_cfg=dict(type="ImageNet", weights="timm/resnet50.tv_in1k"),
    backbone=dict(type="DilatedResNet", depth=50, stride=16, out_stages=(3, 4, 5)),
    neck=dict(
        type="FPN",
        in_channels=[512, 1024, 2048],
        out_channels=256,
        add_extra_convs="on_output",
        num_outs=5,
    ),
    bbox_head=dict(
        type="GFLHead",
        num_classes=1,
        in_channels=256,
        anchor_generator=dict(
            type="AnchorGenerator", scales=[8], ratios=[1], strides=[8, 16, 32, 64, 128]
        ),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2),
    ),
    train_cfg=dict(assigner=dict(type="ATSSAssigner", topk=9), allowed_border=-1, pos_weight=-1),
    test_cfg=dict(
        score_thr=0.05, nms_pre=10_000, nms=dict(type="nms", iou_threshold=0.5), max_per_img=1000
    ),
)
