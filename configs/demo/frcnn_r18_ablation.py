# A base for `reproduce table5` on the demo's scenes, at a few minutes a run on one core. It sees
# them at half size, so the anchors and the height of a tiny person are halved too.
_base_ = "frcnn_r18_scratch.py"

model = dict(
    init_cfg=dict(_delete_=True, type="ImageNet", weights="timm/resnet18.tv_in1k"),
    backbone=dict(out_stages=(4,), frozen=True),  # conv4 is where the stride is decided
    rpn_head=dict(in_channels=256, anchor_generator=dict(base_sizes=[8])),
    roi_head=dict(bbox_roi_extractor=dict(channels=256), shared_head=dict(in_features=256 * 7 * 7)),
)
_base_.train_dataloader.dataset.pipeline[4].min_height_px = 10
optim_wrapper = dict(
    paramwise_cfg=dict(_delete_=True, custom_keys=dict(backbone=dict(lr_mult=0.3)))
)
