"""The same scene through another camera."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from widerperson.plugin.datasets.augmentation.photo import random_generator


@TRANSFORMS.register_module()
class RandomColours(BaseTransform):
    """Vary an 8-bit image's saturation, exposure, white balance, gamma, haze and sharpness.

    One image in four is made dark and grainy, as at night.
    """

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, image = random_generator(), results["img"]
        saturation = rng.uniform(0.3, 1.4)
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
        is_night = rng.random() < 0.25
        exposure = rng.uniform(-1.8, -0.5) if is_night else rng.uniform(-0.5, 0.3)
        gains = np.exp(exposure + rng.uniform(-0.12, 0.12, 3))
        levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.uniform(-0.4, 0.4)) * gains
        haze = 0 if is_night else max(0, rng.uniform(-0.2, 0.2))
        table = (255 * (haze + (1 - haze) * levels)).clip(0, 255).round().astype(np.uint8)
        image = cv2.LUT(image, table[:, None])
        if rng.random() < 0.25:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2))
        if is_night:
            grain = rng.uniform(0, 5) * rng.standard_normal(image.shape, np.float32)
            image = (image + grain).clip(0, 255).round().astype(np.uint8)
        return results | dict(img=image)
