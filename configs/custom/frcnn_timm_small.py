# The small detector on a network of timm: set `name`.
_base_ = "frcnn_r18_small.py"

model = dict(
    init_cfg=dict(weights=None),  # the backbone's own
    backbone=dict(_delete_=True, type="TimmBackbone", name="resnet18.tv_in1k", stride=8),
)
