# The improved Faster R-CNN, small enough to train on a laptop's CPU on a COCO folder of your own.
_base_ = "../widerperson/frcnn_vgg16.py"

data_root = None

model = dict(
    init_cfg=dict(weights="timm/resnet18.tv_in1k"),
    data_preprocessor=dict(pad_size_divisor=16),
    backbone=dict(type="DilatedResNet", depth=18),
    rpn_head=dict(in_channels=256, feat_channels=128),
    roi_head=dict(
        type="ScoreFusingRoIHead",
        bbox_roi_extractor=dict(channels=256),
        shared_head=dict(type="FullyConnectedRoILayers", in_features=256 * 7 * 7, width=512),
        # Smooth L1's gradient fades near the target, and a short schedule leaves boxes loose.
        bbox_head=dict(in_channels=512, loss_bbox=dict(_delete_=True, type="L1Loss")),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=2000, max_per_img=500)),
    test_cfg=dict(rpn=dict(nms_pre=4000, max_per_img=500)),
)

train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0)
# Images are resized to fit in 384 px. For small people in large images, set input_size.
_base_.val_dataloader.dataset.pipeline[1].scale = (384, 384)
_base_.test_dataloader.dataset.pipeline[1].scale = (384, 384)
# Training varies the size, as a small dataset has few people of each.
_base_.train_dataloader.dataset.pipeline[2] = dict(
    type="RandomResize", scale=(384, 384), ratio_range=(0.6, 1.15), keep_ratio=True
)

# One image at a time: padding two to the same size would waste much of a CPU's work.
train_cfg = dict(max_iters=1500, val_interval=10_000, images_per_pass=1)
# AdamW, not the paper's SGD: the new layers have only a few steps in which to learn.
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=0.0004, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3))),
)
param_scheduler = [
    dict(type="LinearLR", by_epoch=False, start_factor=0.1, end=100),
    dict(type="CosineAnnealingLR", by_epoch=False, eta_min=0),  # ends wherever max_iters does
]
default_hooks = dict(checkpoint=dict(interval=200))
