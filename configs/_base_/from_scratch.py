# For networks that start from random weights: 300 passes over WiderPerson, as their authors take
# over COCO, with the backbone at the full rate.
_base_ = "collages.py"

train_cfg = dict(max_iters=150_000, val_interval=15_000, images_per_pass=None)
optim_wrapper = dict(
    optimizer=dict(lr=0.001),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1)), bypass_duplicate=True),
)
model = dict(
    test_cfg=dict(
        score_thr=0.01, nms_pre=10_000, nms=dict(type="nms", iou_threshold=0.5), max_per_img=1000
    )
)
