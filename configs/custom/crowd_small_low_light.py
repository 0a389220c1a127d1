# The small crowd detector, trained on its photos as a sensor would record them in every light.
_base_ = "crowd_small.py"

# After the pasting, so that people are as dark as their scene. `generic` describes no real camera.
_base_.train_dataloader.dataset.pipeline.insert(3, dict(type="LowLight", sensor="generic"))

# COCO has little darkness, so the backbone learns too, which makes a collage take twice as long.
model = dict(backbone=dict(frozen_to=2))
train_dataloader = dict(batch_size=2)
train_cfg = dict(max_iters=1800)
auto_scale_lr = dict(base_batch_size=2)
