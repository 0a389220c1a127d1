# The small crowd detector, trained on its photos as a sensor would record them in every light.
_base_ = "crowd_small.py"

# After the pasting, so that people are as dark as their scene. `generic` describes no real camera.
_base_.train_dataloader.dataset.pipeline.insert(3, dict(type="LowLight", sensor="generic"))
