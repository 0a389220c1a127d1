# The improved Faster R-CNN on a network of timm: set `name`. Not in the paper.
_base_ = "frcnn_vgg16.py"

model = dict(
    init_cfg=dict(weights=None),  # the backbone's own
    backbone=dict(type="TimmBackbone", name="convnext_tiny.fb_in1k"),
    roi_head=dict(
        shared_head=dict(type="FullyConnectedRoILayers", width=1024),
        bbox_head=dict(in_channels=1024),
    ),
)
# Many networks of timm were trained with AdamW, and do not bear the paper's SGD rate.
optim_wrapper = dict(optimizer=dict(_delete_=True, type="AdamW", lr=0.00005, weight_decay=0.05))
