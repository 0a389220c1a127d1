"""A dataset and a detector so simple that the level at which it goes blind can be worked out.

Each photo has one grey post on black. The detector boxes whatever is brighter than THRESHOLD.
"""

import numpy as np
import PIL.Image

from tests.builders import box, write

THRESHOLD = 100
POST = (16, 8, 40, 56)
# A neutral site collects 0.775 of `generic`'s full scale, (4095 - 256) / 0.4 electrons, on average.
WHITE_E = 0.775 * 9597.5
BLIND_E = WHITE_E * ((THRESHOLD / 255 + 0.055) / 1.055) ** 2.4  # 948


def write_posts(root, greys):
    images = []
    for number, grey in enumerate(greys, start=1):
        pixels = np.zeros((64, 64, 3), dtype=np.uint8)
        pixels[POST[1] : POST[3], POST[0] : POST[2]] = grey
        root.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels).save(root / f"{number}.png")
        images.append(dict(id=number, file_name=f"{number}.png"))
    boxes = [box(16, 8, 24, 48, image_id=image["id"]) for image in images]
    write(root / "val.json", dict(images=images, annotations=boxes))
    return root


def find_posts(images):
    return [[[*POST, 0.9]] if rgb[12:52, 20:36].mean() > THRESHOLD else [] for rgb in images]
