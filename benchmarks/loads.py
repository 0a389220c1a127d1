"""A training load with WiderPerson's real sizes and boxes, on JPEGs that are drawn for it."""

import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from widerperson.data import Role, read_annotations
from widerperson.data.images import stated_size_wh
from widerperson.data.scenes.street import ASPECT, draw_scene
from widerperson.files import write_json

Record = dict[str, Any]  # `width`, `height`, `boxes` as xyxy, and whether each is `ignored`


def records(data: Path, split: str) -> list[Record]:
    """From the release itself, or from `SPLIT_boxes.json.gz`, which has no classes.

    There, a box of a pedestrian's shape is taken for one.
    """
    if not (file := data / f"{split}_boxes.json.gz").is_file():
        truth = read_annotations(data, split)
        return [
            dict(zip(("width", "height"), stated_size_wh(truth.image_path(image)), strict=True))
            | dict(boxes=truth.boxes_xyxy[rows], ignored=truth.roles[rows] != Role.PERSON)
            for image, rows in zip(truth.images, truth.rows_by_image(), strict=True)
        ]
    listed = list(json.loads(gzip.decompress(file.read_bytes())).values())
    for record in listed:
        record["boxes"] = boxes = np.array(record["boxes"], dtype=np.float64).reshape(-1, 4)
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        record["ignored"] = np.abs(widths - ASPECT * heights) > 1 + 0.03 * heights
    return listed


def write_load(chosen: list[Record], root: Path) -> Path:
    """A COCO folder whose `train.json` and `val.json` are the same."""
    rng = np.random.default_rng(0)
    scenes = [draw_scene(rng).picture for _ in range(4)]
    root.mkdir(parents=True)
    images, boxes = list[Record](), list[Record]()
    for at, record in enumerate(chosen):
        size = dict(width=record["width"], height=record["height"])
        images.append(dict(id=at, file_name=f"{at}.jpg", **size))
        # Shrunk noise would cost less to decode than a photo does, so the scene is tiled.
        tiles = np.tile(
            np.asarray(scenes[at % 4]), (size["height"] // 384 + 1, size["width"] // 512 + 1, 1)
        )
        PIL.Image.fromarray(tiles[: size["height"], : size["width"]]).save(
            root / f"{at}.jpg", quality=90
        )
        for (x1, y1, x2, y2), ignored in zip(
            record["boxes"].tolist(), record["ignored"], strict=True
        ):
            box = dict(bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1))
            boxes.append(
                dict(id=len(boxes) + 1, image_id=at, category_id=1, iscrowd=int(ignored), **box)
            )
    for split in ("train", "val"):
        categories = [dict(id=1, name="person")]
        write_json(
            root / f"{split}.json", dict(images=images, annotations=boxes, categories=categories)
        )
    return root
