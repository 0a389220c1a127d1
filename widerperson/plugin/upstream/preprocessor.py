"""mmengine's preprocessor waits for the device for each image and for each of its fields.

Its uploads block unless a config says otherwise, and it swaps the channels with a list of indices,
which is uploaded too.
"""

from functools import partial
from typing import Any

from mmdet.models import DetDataPreprocessor


def stop_waiting(preprocessor: Any) -> None:
    """Any other kind is left as it is."""
    if preprocessor.__class__ != DetDataPreprocessor:
        return
    preprocessor._non_blocking = preprocessor.device.type == "cuda"
    if preprocessor._channel_conversion:
        preprocessor._channel_conversion = False
        preprocessor.forward = partial(_with_channels_swapped, preprocessor)


def _with_channels_swapped(preprocessor: Any, data: dict[str, Any], training: bool = False) -> Any:
    images = preprocessor.cast_data(data["inputs"])
    swapped = [each.flip(0) for each in images] if isinstance(images, list) else images.flip(1)
    return DetDataPreprocessor.forward(preprocessor, {**data, "inputs": swapped}, training)
