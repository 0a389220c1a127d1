# The crowd detector on ResNet-50, from ImageNet like the paper's models. Not in the paper.
_base_ = "../_base_/collages.py"

model = dict(
    type="CrowdDetector",
    init_cfg=dict(type="ImageNet", weights="timm/resnet50.tv_in1k"),
    backbone=dict(type="DilatedResNet", depth=50, stride=16, out_stages=(3, 4, 5)),
    neck=dict(type="FPN", out_channels=192, num_outs=4, norm_cfg=dict(type="GN", num_groups=12)),
    bbox_head=dict(
        type="CrowdHead",
        num_classes=1,
        stacked_convs=3,
        loss_cls=dict(type="CrowdFocalLoss", loss_weight=1),
        loss_bbox=dict(type="CrowdGIoULoss", loss_weight=2),
    ),
    test_cfg=dict(
        score_thr=0.05, nms_pre=10_000, nms=dict(type="nms", iou_threshold=0.45), max_per_img=1000
    ),
)
