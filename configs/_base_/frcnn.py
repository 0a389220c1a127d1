# The improved Faster R-CNN, less its backbone and the sizes that follow from that.
_base_ = "imagenet_input.py"

model = dict(
    type="ImprovedFasterRCNN",
    dynamic_sampling=True,
    backbone=dict(stride=8),
    rpn_head=dict(
        type="Float32RPNHead",
        feat_channels=512,
        anchor_generator=dict(
            type="AnchorGenerator",
            base_sizes=[16],
            scales=[2.0, 2.7, 3.64, 4.92, 6.64, 8.97, 12.11, 16.34, 22.06, 29.79, 40.21],
            ratios=[2.44],  # height over width
        ),
        loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True),
        loss_bbox=dict(type="SmoothL1Loss", beta=1 / 9),
    ),
    roi_head=dict(
        type="ChunkedRoIHead",
        rois_at_once=2048,
        bbox_roi_extractor=dict(type="EnhancedRoIPool", size=7, se_reduction=16),
        bbox_head=dict(
            type="BBoxHead",
            num_classes=1,
            roi_feat_size=1,  # the shared head gives a vector for each RoI
            cls_predictor_cfg=dict(type="Float32Linear"),
            reg_predictor_cfg=dict(type="Float32Linear"),
            bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_cls=dict(type="CrossEntropyLoss"),
            loss_bbox=dict(type="SmoothL1Loss", beta=1.0),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(
                type="CrowdAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3, match_every_target=True
            ),
            sampler=dict(num=256, pos_fraction=0.5, add_gt_as_proposals=False),
            allowed_border=-1,  # anchors may cross the border, as people there need
            pos_weight=-1,
        ),
        rpn_proposal=dict(
            nms_pre=12_000,
            nms=dict(type="nms", iou_threshold=0.7),
            max_per_img=2000,
            min_bbox_size=0,
        ),
        rcnn=dict(
            assigner=dict(
                type="CrowdAssigner", pos_iou_thr=0.5, neg_iou_thr=0.5, match_every_target=False
            ),
            sampler=dict(num=128, pos_fraction=0.25, add_gt_as_proposals=True),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(
            nms_pre=12_000,
            nms=dict(type="nms", iou_threshold=0.7),
            max_per_img=2000,
            min_bbox_size=0,
        ),
        rcnn=dict(score_thr=0.01, nms=dict(type="nms", iou_threshold=0.5), max_per_img=1000),
    ),
)
