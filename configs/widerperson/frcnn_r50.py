_base_ = "frcnn_vgg16.py"

model = dict(
    init_cfg=dict(weights="timm/resnet50.tv_in1k"),
    backbone=dict(type="DilatedResNet", depth=50),
    rpn_head=dict(in_channels=1024),
    roi_head=dict(
        rois_at_once=512,
        bbox_roi_extractor=dict(channels=1024, size=14),
        shared_head=dict(type="ResNetRoILayers", depth=50),
        bbox_head=dict(in_channels=2048),
    ),
)
