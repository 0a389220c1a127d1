"""Small files and objects for tests."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image

ROOT = Path(__file__).parents[1]
TINY = "demo/frcnn_r18_scratch"
QUICK = {"train_cfg.max_iters": 4, "default_hooks.checkpoint.interval": 2}


def as_options(options):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]


def python(*arguments, **settings):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **settings)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def counted(rows):
    return "".join([f"{len(rows)}\n", *(" ".join(map(str, row)) + "\n" for row in rows)])


def photo(path, size_wh=(64, 48), **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(0).integers(256, size=(*size_wh[::-1], 3), dtype=np.uint8)
    PIL.Image.fromarray(noise).save(path, **settings)
    return path


def release(root, rows_by_id, split="val", size_wh=None):
    """WiderPerson's layout from rows of `class x1 y1 x2 y2`; with images if given their size."""
    write(root / f"{split}.txt", "".join(f"{name}\n" for name in rows_by_id))
    for name, rows in rows_by_id.items():
        write(root / "Annotations" / f"{name}.jpg.txt", counted(rows))
        if size_wh:
            photo(root / "Images" / f"{name}.jpg", size_wh)
    return root


def box(*xywh, image_id=1, category_id=1, **fields):
    return dict(image_id=image_id, category_id=category_id, bbox=list(xywh), **fields)


def coco(path, boxes, images=1, categories=("person",), size_wh=None):
    """A COCO file whose images and categories count from 1; with images if given their size."""
    listed = [dict(id=number, file_name=f"photo{number}.jpg") for number in range(1, images + 1)]
    for image in listed if size_wh else []:
        image.update(width=size_wh[0], height=size_wh[1])
        photo(path.parent / image["file_name"], size_wh)
    named = [dict(id=number, name=name) for number, name in enumerate(categories, start=1)]
    return write(path, dict(images=listed, annotations=boxes, categories=named))


def random_boxes(rng, count, extent=300, heights=(20, 120)):
    height = rng.uniform(*heights, count)
    corner = rng.uniform(0, extent, (count, 2))
    return np.hstack([corner, corner + np.column_stack([0.41 * height, height])])
