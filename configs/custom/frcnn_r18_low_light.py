# The small detector, trained on its photos as a sensor would record them in every light.
_base_ = "frcnn_r18_small.py"

# `generic` describes no real camera: give the file of your own.
_base_.train_dataloader.dataset.pipeline.insert(2, dict(type="LowLight", sensor="generic"))
