"""The same scene through another camera."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from widerperson.plugin.datasets.augmentation.photo import random_generator


@TRANSFORMS.register_module()
class RandomColours(BaseTransform):
    """Vary an 8-bit image's saturation, exposure, white balance, gamma, haze and sharpness."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        rng, image = random_generator(), results["img"]
        saturation = rng.uniform(0.3, 1.4)
        image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) / 3)
        gains = np.exp(rng.uniform(-0.5, 0.3) + rng.uniform(-0.12, 0.12, 3))
        levels = np.linspace(0, 1, 256)[:, None] ** np.exp(rng.uniform(-0.4, 0.4)) * gains
        haze = max(0, rng.uniform(-0.2, 0.2))
        table = (255 * (haze + (1 - haze) * levels)).clip(0, 255).round().astype(np.uint8)
        image = cv2.LUT(image, table[:, None])
        if rng.random() < 0.25:
            image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.2))
        return results | dict(img=image)
