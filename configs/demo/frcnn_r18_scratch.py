# What `widerperson demo` trains: the small detector from random weights, on generated scenes.
_base_ = "../custom/frcnn_r18_small.py"

model = dict(
    init_cfg=None,
    backbone=dict(out_stages=(3,), frozen=False),
    rpn_head=dict(in_channels=128),
    roi_head=dict(
        type="ChunkedRoIHead",  # the paper's scoring
        bbox_roi_extractor=dict(channels=128),
        shared_head=dict(in_features=128 * 7 * 7, width=256),
        bbox_head=dict(in_channels=256),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=600, max_per_img=150)),
    test_cfg=dict(rpn=dict(nms_pre=2000, max_per_img=400)),
)

resize = dict(type="Resize", scale=(256, 192), keep_ratio=True)
_base_.train_dataloader.dataset.pipeline[2] = resize
_base_.val_dataloader.dataset.pipeline[1] = _base_.test_dataloader.dataset.pipeline[1] = resize
del resize

train_cfg = dict(max_iters=400, images_per_pass=None)
optim_wrapper = dict(optimizer=dict(lr=0.001), paramwise_cfg=None)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=20),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),
]
