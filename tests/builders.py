"""Small files and objects for tests."""

import io
import json
import struct
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from scipy.io import savemat

from widerperson.data.annotations import Image
from widerperson.data.formats.widerperson import from_tables

ROOT = Path(__file__).parents[1]
TINY = "demo/frcnn_r18_scratch"
QUICK = {"train_cfg.max_iters": 4, "default_hooks.checkpoint.interval": 2}


@dataclass
class Finished:
    code: int
    out: str
    err: str


def runner(main, capsys):
    """Runs a command line in this process. An error that would be a traceback fails the test."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code, *capsys.readouterr())

    return run


def as_options(options):
    return ["--cfg-options", *(f"{key}={value}" for key, value in options.items())]


def figures(result):
    """A result or its JSON, less what only `train` and `test` know of the model."""
    content = result if isinstance(result, dict) else result.to_dict()
    return {key: value for key, value in content.items() if key not in ("model", "input_size")}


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


def seq_video(path, frames, size_wh=(640, 480), trailer_bytes=8, kind=102):
    """A Norpix video whose frame n is a flat grey of level n."""
    header = bytearray(1024)
    header[:4], header[568:576] = b"\xed\xfe\0\0", struct.pack("<II", kind, frames)
    records = []
    for number in range(frames):
        jpeg = io.BytesIO()
        PIL.Image.new("RGB", size_wh, (number,) * 3).save(jpeg, "JPEG", quality=95)
        records.append(struct.pack("<I", jpeg.tell() + 4) + jpeg.getvalue() + bytes(trailer_bytes))
    return write(path, bytes(header) + b"".join(records))


def vbb(path, objects_by_frame, frames=60):
    """Caltech's annotations from `(label, xywh)` or `(label, xywh, visible xywh)`.

    Equal labels are one track.
    """
    labels = sorted({each[0] for objects in objects_by_frame.values() for each in objects})
    fields = [(name, "O") for name in ("id", "pos", "occl", "lock", "posv")]
    lists = np.empty((1, frames), dtype=object)
    for frame in range(frames):
        rows = [
            (labels.index(label) + 1, whole, len(visible), 0, visible[0] if visible else (0,) * 4)
            for label, whole, *visible in objects_by_frame.get(frame, ())
        ]
        lists[0, frame] = np.array(rows, dtype=fields) if rows else np.zeros((0, 0))
    path.parent.mkdir(parents=True, exist_ok=True)
    content = dict(nFrame=frames, objLists=lists, objLbl=np.array(labels, dtype=object))
    savemat(path, dict(A=content), appendmat=False)
    return path


def citypersons(path, rows_by_name, dtype=np.uint16):
    """From rows of `class x y w h instance xv yv wv hv`."""
    cells = np.empty((1, len(rows_by_name)), dtype=object)
    for at, (name, rows) in enumerate(rows_by_name.items()):
        boxes = np.array(rows, dtype=dtype)
        cells[0, at] = dict(cityname=name.split("_")[0], im_name=name, bbs=boxes)
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, dict(anno_val_aligned=cells))
    return path


def in_memory(people, ignored=None):
    """A COCO-like split from each image's `xyxy` boxes. Its ids count from 0."""
    ignored = ignored or [[]] * len(people)
    tables = [
        np.array([[c, *b] for c, boxes in ((1, own), (4, others)) for b in boxes]).reshape(-1, 5)
        for own, others in zip(people, ignored, strict=True)
    ]
    images = [Image(at, f"{at}.jpg") for at in range(len(people))]
    return replace(from_tables(Path("val.txt"), images, tables, labelled=True), format="coco")
