# mmdet's YOLOX-s (Ge et al., 2021), on the crowd detector's data. Not in the paper.
_base_ = "../_base_/from_scratch.py"

model = dict(
    type="YOLOX",
    backbone=dict(type="CSPDarknet", deepen_factor=0.33, widen_factor=0.5),
    neck=dict(type="YOLOXPAFPN", in_channels=[128, 256, 512], out_channels=128, num_csp_blocks=1),
    bbox_head=dict(type="YOLOXHead", num_classes=1, in_channels=128, feat_channels=128),
    train_cfg=dict(assigner=dict(type="SimOTAAssigner")),
)
