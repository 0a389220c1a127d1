# Cascade R-CNN (Cai and Vasconcelos, 2018) on ConvNeXt-T and an FPN. Not in the paper.
_base_ = ["../_base_/fpn.py", "../_base_/data.py", "../_base_/runtime.py"]

model = dict(
    type="CascadeRCNN",
    init_cfg=dict(type="ImageNet"),
    backbone=dict(type="TimmPyramid", name="convnext_tiny.fb_in1k"),
    neck=dict(in_channels=[96, 192, 384, 768]),
    roi_head=dict(
        type="CascadeRoIHead",
        num_stages=3,
        stage_loss_weights=[1, 0.5, 0.25],
        bbox_head=[
            dict(
                type="Shared2FCBBoxHead",
                num_classes=1,
                reg_class_agnostic=True,
                cls_predictor_cfg=dict(type="Float32Linear"),
                reg_predictor_cfg=dict(type="Float32Linear"),
                bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[xy, xy, 2 * xy, 2 * xy]),
                loss_cls=dict(type="CrossEntropyLoss"),
                loss_bbox=dict(type="SmoothL1Loss", beta=1.0),
            )
            for xy in (0.1, 0.05, 0.033)
        ],
    ),
    train_cfg=dict(
        rcnn=[
            dict(
                assigner=dict(
                    type="CrowdAssigner", pos_iou_thr=iou, neg_iou_thr=iou, match_every_target=False
                ),
                sampler=dict(type="DynamicSampler", num=512, pos_fraction=0.25),
                pos_weight=-1,
            )
            for iou in (0.5, 0.6, 0.7)
        ]
    ),
)

train_dataloader = dict(batch_size=16)
optim_wrapper = dict(
    type="PedestrianOptimWrapper",
    optimizer=dict(type="AdamW", lr=0.0002, weight_decay=0.05),
    paramwise_cfg=dict(norm_decay_mult=0),
    clip_grad=dict(max_norm=10),
)
default_hooks = dict(checkpoint=dict(interval=500))
