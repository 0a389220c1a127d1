# The Cascade R-CNN that AODRaw's authors train on its RAW slices (Li et al., 2025), layer for layer
# and with their input, so that their checkpoints load. The schedule and the assigners are ours.
_base_ = "../widerperson/cascade_convnext.py"

benchmark = "aodraw"
data_root = "data/AODRaw"
person_label = 0  # for a checkpoint that does not name its classes

model = dict(
    init_cfg=dict(weights="timm/convnext_tiny.fb_in1k"),
    backbone=dict(_delete_=True, type="ConvNeXtPyramid", layer_scale=1.0, drop_path_rate=0.4),
    rpn_head=dict(anchor_generator=dict(scales=[8], ratios=[0.5, 1.0, 2.0])),
    roi_head=dict(
        bbox_roi_extractor=dict(roi_layer=dict(sampling_ratio=0)),
        bbox_head=[
            dict(
                type="ConvFCBBoxHead",
                num_shared_convs=4,
                num_shared_fcs=1,
                norm_cfg=dict(type="SyncBN"),
                num_classes=62,
                reg_class_agnostic=False,
                reg_decoded_bbox=True,
                cls_predictor_cfg=dict(type="Float32Linear"),
                reg_predictor_cfg=dict(type="Float32Linear"),
                bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[xy, xy, wh, wh]),
                loss_cls=dict(type="CrossEntropyLoss"),
                loss_bbox=dict(type="GIoULoss", loss_weight=10.0),
            )
            for xy, wh in ((0.1, 0.2), (0.05, 0.1), (0.033, 0.067))
        ],
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=1000, max_per_img=1000), rcnn=dict(score_thr=0.05, max_per_img=100)
    ),
)

train_dataloader = dict(dataset=dict(split="train_slices", all_classes=True))
val_dataloader = test_dataloader = dict(dataset=dict(split="test_slices", all_classes=True))
load, develop = dict(type="LoadMosaic"), dict(type="AODRawInput")
resize = dict(type="Resize", scale=(1024, 1024), keep_ratio=True)
_base_.train_dataloader.dataset.pipeline[:3] = [load, dict(type="LoadAnnotations"), develop, resize]
_base_.train_dataloader.dataset.pipeline[5].min_height_px = 0  # ignore only boxes with no area
_base_.val_dataloader.dataset.pipeline[:2] = [load, develop, resize]
_base_.test_dataloader.dataset.pipeline = _base_.val_dataloader.dataset.pipeline
del load, develop, resize

# 12 passes over about 50,000 slices, at a batch of 16.
train_cfg = dict(max_iters=37_500, val_interval=12_500)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[25_000, 34_375], gamma=0.1),
]
