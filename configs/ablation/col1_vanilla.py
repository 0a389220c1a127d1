_base_ = "col2_anchors.py"

model = dict(rpn_head=dict(anchor_generator=dict(scales=[8, 16, 32], ratios=[0.5, 1, 2])))
