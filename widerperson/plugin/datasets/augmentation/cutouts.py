"""Cutting a person out of a photo, given only their box."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from widerperson.plugin.datasets.augmentation.photo import Pixels

Mask = NDArray[np.float32]  # (height, width), from 0 to 1

_KEPT_HEIGHT_PX = 256
_SEGMENTED_WH, _MARGIN_PX = (36, 88), 6  # GrabCut's time goes with the area
# A standing person's half width against the depth from the top, both as shares of the box.
_DEPTHS = (0, 0.03, 0.13, 0.2, 0.5, 0.6, 1)
_HALF_WIDTHS = (0.08, 0.18, 0.18, 0.42, 0.46, 0.37, 0.33)


@dataclass(frozen=True)
class Cutout:
    pixels: Pixels
    mask: Mask
    visible: tuple[float, ...] = (0, 0, 1, 1)  # the visible box, in shares of the whole one

    def mirrored(self) -> "Cutout":
        left, top, right, bottom = self.visible
        return Cutout(self.pixels[:, ::-1], self.mask[:, ::-1], (1 - right, top, 1 - left, bottom))


def usual_silhouette(width: int, height: int, girth: float = 1) -> NDArray[np.bool_]:
    """Where a standing person usually is in their box: (height, width)."""
    half_widths = np.interp((np.arange(height) + 0.5) / height, _DEPTHS, _HALF_WIDTHS)
    return np.abs((np.arange(width) + 0.5) / width - 0.5) <= girth * half_widths[:, None]


def cut_out(pixels: Pixels, box_xyxy: NDArray[np.int64]) -> Cutout:
    """The person in a box that lies within the photo.

    GrabCut (Rother et al., 2004) starts from the usual silhouette, and learns the background's
    colours from a margin round the box.
    """
    left, top, right, bottom = box_xyxy.tolist()
    (width, height), margin = _SEGMENTED_WH, _MARGIN_PX
    zoom_x, zoom_y = width / (right - left), height / (bottom - top)
    to_small = np.array([[zoom_x, 0, margin - left * zoom_x], [0, zoom_y, margin - top * zoom_y]])
    size = (width + 2 * margin, height + 2 * margin)
    small = cv2.warpAffine(pixels, to_small, size, borderMode=cv2.BORDER_REPLICATE)

    guess = np.where(usual_silhouette(width, height), cv2.GC_PR_FGD, cv2.GC_PR_BGD)
    is_core = usual_silhouette(width, height, girth=0.4)
    is_core[: height // 30] = is_core[height * 6 // 10 :] = False  # legs may stand apart
    guess[is_core] = cv2.GC_FGD
    guess = np.pad(guess, margin, constant_values=cv2.GC_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # for its k-means
    models = np.zeros((1, 65)), np.zeros((1, 65))  # its room for two mixtures of colours
    cv2.grabCut(small.astype(np.uint8), guess, (0, 0, *size), *models, 1, cv2.GC_INIT_WITH_MASK)
    mask = np.isin(guess, (cv2.GC_FGD, cv2.GC_PR_FGD))[margin:-margin, margin:-margin]
    if mask[height * 8 // 10 :].mean() < 0.15:  # the legs were taken for the ground
        mask[height // 2 :] |= usual_silhouette(width, height, girth=0.8)[height // 2 :]

    shrink = min(1, _KEPT_HEIGHT_PX / (bottom - top))
    kept = cv2.resize(
        pixels[top:bottom, left:right], None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA
    )
    return Cutout(kept, cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.7).astype(np.float32))
