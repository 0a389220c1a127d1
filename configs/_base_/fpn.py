# What the two-stage detectors on a feature pyramid share. They are not in the paper.
_base_ = "imagenet_input.py"

model = dict(
    neck=dict(type="FPN", out_channels=256, num_outs=5),
    rpn_head=dict(
        type="Float32RPNHead",
        in_channels=256,
        anchor_generator=dict(
            type="AnchorGenerator",
            scales=[5.66, 8],  # 35 to 800 px tall, in half octaves
            ratios=[2.44],  # height over width
            strides=[4, 8, 16, 32, 64],
        ),
        loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        bbox_roi_extractor=dict(
            type="Float32RoIExtractor",
            roi_layer=dict(type="RoIAlign", output_size=7, sampling_ratio=2),
            out_channels=256,
            featmap_strides=[4, 8, 16, 32],
        )
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="CrowdAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3, match_every_target=True
            ),
            sampler=dict(
                type="DynamicSampler", num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=4000,  # for each level
            nms=dict(type="nms", iou_threshold=0.7),
            max_per_img=2000,
            min_bbox_size=0,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=4000, nms=dict(type="nms", iou_threshold=0.7), max_per_img=2000, min_bbox_size=0
        ),
        rcnn=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.5), max_per_img=1000),
    ),
)

# 30 passes over WiderPerson's 8,000 images, at a batch of 16.
train_cfg = dict(type="PedestrianTrainLoop", max_iters=15_000, val_interval=2500, images_per_pass=2)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=500),
    dict(type="MultiStepLR", by_epoch=False, milestones=[12_000, 13_500], gamma=0.1),
]
auto_scale_lr = dict(enable=False, base_batch_size=16)
