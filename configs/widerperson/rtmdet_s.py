# mmdet's RTMDet-s (Lyu et al., 2022), on the crowd detector's data. Not in the paper.
_base_ = "../_base_/from_scratch.py"

layers = dict(norm_cfg=dict(type="BN"), act_cfg=dict(type="SiLU"))
model = dict(
    type="RTMDet",
    backbone=dict(type="CSPNeXt", deepen_factor=0.33, widen_factor=0.5, **layers),
    neck=dict(
        type="CSPNeXtPAFPN",
        in_channels=[128, 256, 512],
        out_channels=128,
        num_csp_blocks=1,
        **layers,
    ),
    bbox_head=dict(
        type="RTMDetSepBNHead",
        num_classes=1,
        in_channels=128,
        feat_channels=128,
        stacked_convs=2,
        with_objectness=False,
        anchor_generator=dict(type="MlvlPointGenerator", offset=0, strides=[8, 16, 32]),
        bbox_coder=dict(type="DistancePointBBoxCoder"),
        loss_cls=dict(type="QualityFocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2),
        **layers,
    ),
    train_cfg=dict(
        assigner=dict(type="DynamicSoftLabelAssigner"), allowed_border=-1, pos_weight=-1
    ),
)
del layers
