"""Generated scenes as RAW frames in AODRaw's layout, by day and by night, with their sensor file.

Every frame's electrons are drawn straight from the sensor model. None is darkened from another,
so the dark ones can judge darkening.
"""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

import rawlight
from rawlight.developing import exposure_for
from rawlight.frame import RGGB, Doubt
from widerperson.data.boxes import boxes_xyxy_to_xywh
from widerperson.data.formats import aodraw
from widerperson.data.formats.widerperson import PEDESTRIAN, RIDER
from widerperson.data.images import Pixels
from widerperson.data.scenes.street import HEIGHT_PX, WIDTH_PX, draw_scene
from widerperson.files import write_json
from widerperson.progress import track

SENSOR_FILE = "sensor.yaml"
NIGHT_E = (20, 400)  # a frame's mean. In the low-light paper, half of AODRaw's people lie there.
# A 14-bit sensor of no real camera, whose read noise falls from 4.8 to 1.1 electrons.
SENSOR = rawlight.Profile(
    dict(black_dn=512, white_dn=16383),
    by_iso={
        iso: dict(gain_dn_per_e=iso / 400, read_noise_dn=noise_dn)
        for iso, noise_dn in {100: 1.2, 800: 3.1, 3200: 9.6, 12800: 35.0}.items()
    },
    quality="illustrative",
)
_CLASSES = ("person", "rider", aodraw.IGNORE)
_CLASS_OF = {PEDESTRIAN: 0, RIDER: 1}


def write_raw_scenes(root: Path, split: str, days: int, nights: int, rng: Generator) -> None:
    """Add a split to `root`: a DNG and a JPEG of each frame, its annotations, and SENSOR_FILE."""
    images, boxes = list[dict[str, object]](), list[dict[str, object]]()
    for number in track(range(days + nights), f"Drawing {split} frames", days + nights):
        scene, is_day = draw_scene(rng), number < days
        stem = root / aodraw.FRAMES / f"{split}_{number:04d}"
        rawlight.write(_frame(np.asarray(scene.picture), is_day, rng), stem.with_suffix(".dng"))
        scene.picture.save(stem.with_suffix(".JPG"), quality=90)
        size = dict(width=WIDTH_PX, height=HEIGHT_PX)
        tags = ["normal_light" if is_day else "low_light"]
        images.append(dict(id=number, file_name=f"{stem.name}.dng", **size, tag=tags))
        for kind, box in zip(scene.rows[:, 0], boxes_xyxy_to_xywh(scene.rows[:, 1:]), strict=True):
            category = _CLASS_OF.get(kind, 2)
            boxes.append(
                dict(id=len(boxes), image_id=number, category_id=category, bbox=box.tolist())
            )
    categories = [dict(id=number, name=name) for number, name in enumerate(_CLASSES)]
    content = dict(images=images, annotations=boxes, categories=categories)
    write_json(root / "annotations" / f"{split}_annotations.json", content)
    SENSOR.write(root / SENSOR_FILE, overwrite=True)


def _frame(rgb: Pixels, is_day: bool, rng: Generator) -> rawlight.Frame:
    """By night, at the highest ISO that does not clip white."""
    electrons = math.exp(rng.uniform(*np.log(NIGHT_E)))
    for iso in [100] if is_day else sorted(SENSOR.by_iso, reverse=True):
        sensor = SENSOR.sensor_for(rawlight.Frame(None, RGGB, iso=iso))
        if (exposure := 0.8 if is_day else exposure_for(rgb, sensor, electrons)) <= 1:
            break
    frame = rawlight.unprocess(rgb, sensor, seed=int(rng.integers(2**31)), exposure=exposure)
    return replace(frame, iso=iso, history=(*frame.history, Doubt.ILLUSTRATIVE.value))
