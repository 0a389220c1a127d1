# CrowdDet (Chu et al., 2020) on ResNet-50 and an FPN. Not in the paper.
_base_ = ["../_base_/fpn.py", "../_base_/data.py", "../_base_/runtime.py"]

model = dict(
    type="CrowdDet",
    init_cfg=dict(type="ImageNet", weights="timm/resnet50.tv_in1k"),
    backbone=dict(type="DilatedResNet", depth=50, stride=16, out_stages=(2, 3, 4, 5)),
    neck=dict(in_channels=[256, 512, 1024, 2048]),
    roi_head=dict(
        type="CrowdDetRoIHead",
        bbox_head=dict(
            type="MultiInstanceBBoxHead",
            num_classes=1,
            cls_predictor_cfg=dict(type="Float32Linear"),
            reg_predictor_cfg=dict(type="Float32Linear"),
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
        ),
    ),
    train_cfg=dict(
        rcnn=dict(
            assigner=dict(
                type="CrowdAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_every_target=False
            ),
            sampler=dict(type="DynamicSampler", num=512, pos_fraction=0.5),
        )
    ),
)

train_dataloader = dict(batch_size=16)
optim_wrapper = dict(
    type="PedestrianOptimWrapper",
    optimizer=dict(type="SGD", lr=0.02, momentum=0.9, weight_decay=0.0001),
    clip_grad=dict(max_norm=10),
)
default_hooks = dict(checkpoint=dict(interval=500))
