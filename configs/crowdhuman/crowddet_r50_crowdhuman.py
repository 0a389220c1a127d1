_base_ = "../widerperson/crowddet_r50.py"

benchmark = "crowdhuman"
data_root = "data/CrowdHuman"

# As in CrowdDet's paper: anchors of three shapes, and 30 passes over the 15,000 images.
model = dict(rpn_head=dict(anchor_generator=dict(scales=[8], ratios=[1, 2, 3])))
train_cfg = dict(max_iters=28_125)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.01, end=800),
    dict(type="MultiStepLR", by_epoch=False, milestones=[22_500, 25_313], gamma=0.1),
]
