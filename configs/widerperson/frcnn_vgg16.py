_base_ = [
    "../_base_/frcnn.py",
    "../_base_/data.py",
    "../_base_/schedule_180k.py",
    "../_base_/runtime.py",
]

model = dict(
    init_cfg=dict(type="ImageNet", weights="timm/vgg16.tv_in1k"),
    backbone=dict(type="DilatedVGG16"),
    rpn_head=dict(in_channels=512),
    roi_head=dict(
        bbox_roi_extractor=dict(channels=512),
        shared_head=dict(type="VGG16RoILayers"),
        bbox_head=dict(in_channels=4096),
    ),
)
