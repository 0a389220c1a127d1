# The small crowd detector on DINOv2-small, which is frozen and has seen no labels.
_base_ = "crowd_small.py"

model = dict(
    init_cfg=dict(type="ImageNet", weights="facebook/dinov2-small"),
    backbone=dict(_delete_=True, type="TimmPyramid", name="vit_small_patch14_dinov2"),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0))))

train_dataloader = dict(batch_size=2)  # a collage takes it longer than it takes a ResNet
train_cfg = dict(max_iters=1800)
auto_scale_lr = dict(base_batch_size=2)
