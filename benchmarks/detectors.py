"""Training, testing and sweeping, beside stock mmdet and beside their own floors."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import numpy as np

import rawlight
from benchmarks.loads import records, write_load
from benchmarks.measuring import Row, Settings, in_turns, python
from rawlight.developing import expose
from widerperson.files import write_json

FASTER_RCNN = {"VGG-16": "widerperson/frcnn_vgg16", "ResNet-50": "widerperson/frcnn_r50"}
BASELINES = FASTER_RCNN | {"RetinaNet": "widerperson/retinanet_r50"}
SMALL = "custom/frcnn_r18_small"
PAPER_ITERATIONS, MEMORY_GB = 180_000, 11
_TINY = (
    "input_size=64",
    "train_dataloader.batch_size=2",
    "train_dataloader.num_workers=0",
    "test_dataloader.num_workers=0",
)
_FEW_ROIS = ("model.train_cfg.rpn_proposal.max_per_img=2", "model.test_cfg.rpn.max_per_img=2")
_MACHINE = """
import json, torch
from widerperson.plugin.runner.precision import has_bfloat16
gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else None
print(json.dumps(dict(gpu=gpu, cpu_has_bfloat16=has_bfloat16(), torch=torch.__version__)))
"""


@cache
def machine() -> dict[str, Any]:
    return python("-c", _MACHINE).reported


def cpu_training(settings: Settings) -> list[Row]:
    load = partial(_load, settings, "train", 60)
    ours, stock = _run(settings, "train", ["ours", "stock"], SMALL, load, 30, on_gpu=False)
    [crowd] = _run(settings, "train", ["ours"], "custom/crowd_small", load, 15, on_gpu=False)
    work = f"CPU training, small Faster R-CNN, {ours['rois']:.0f} RoIs an image"
    target = 1.6 if machine()["cpu_has_bfloat16"] else 1
    return [
        Row(work, "stock mmdet, float32", "s", target, ours["seconds"], stock["seconds"]),
        _beside_layers(work, ours, 1.1),
        _beside_layers("CPU training, small crowd detector", crowd, 1.1),
    ]


def cpu_testing(settings: Settings) -> list[Row]:
    """On real photos if there are any. NMS and pooling cost otherwise with trained weights."""
    weights = [f"load_from={settings.checkpoint}"] if settings.checkpoint else []
    load = (
        partial(Path, settings.photos) if settings.photos else partial(_load, settings, "val", 100)
    )
    runs = _run(settings, "test", ["ours", "ours-full", "stock"], SMALL, load, 0, False, weights)
    work = f"CPU testing, small Faster R-CNN, {'trained' if weights else 'random'} weights"
    ours, full, stock = (run["seconds"] for run in runs)
    return [
        Row(f"{work}, default precision", "stock mmdet, float32", "s", 2, ours, stock),
        Row(f"{work}, float32", "stock mmdet, float32", "s", 1, full, stock),
    ]


def cpu_sweep(settings: Settings) -> list[Row]:
    """Of 20 whole images at ten levels, on real photos if there are any."""
    weights = [f"load_from={settings.checkpoint}"] if settings.checkpoint else []
    load = (
        partial(Path, settings.photos) if settings.photos else partial(_load, settings, "val", 20)
    )
    [ours] = _run(settings, "sweep", ["whole-image"], SMALL, load, 20, False, weights)
    work = "CPU sweep of whole images"
    return [Row(work, "the detector alone", "s", 1.25, ours["whole"], ours["floor"], True)]


def gpu_training(settings: Settings) -> list[Row]:
    rows, load = [], partial(_load, settings, "train", 500)
    for name, config in FASTER_RCNN.items():
        runs = _run(settings, "train", ["ours", "stock", "stock-mixed"], config, load, 250)
        work, (ours, stock, mixed) = f"GPU training, {name}", (run["seconds"] for run in runs)
        hours = [each and each * PAPER_ITERATIONS / 3600 for each in (ours, stock)]
        rows += [
            Row(f"{work}: one paper run", "stock mmdet, float32", "h", 2, hours[0], hours[1]),
            Row(work, "stock mmdet, mixed", "s", 1.5, ours, mixed),
            _beside_layers(work, runs[0], 1.25),
        ]
    [crowd] = _run(settings, "train", ["ours"], "widerperson/crowd_r50", load, 50)
    return [*rows, _beside_layers("GPU training, crowd detector", crowd, 1.25)]


def gpu_memory(settings: Settings) -> list[Row]:
    rows = []
    for name, config in FASTER_RCNN.items():
        [ours] = _run(settings, "train", ["ours"], config, partial(_fullest, settings), 5)
        work = f"GPU memory on the fullest image, {name}"
        rows.append(Row(work, "the limit", "GB", 1, ours["gigabytes"], MEMORY_GB, is_ceiling=True))
    return rows


def gpu_testing(settings: Settings) -> list[Row]:
    rows, load = [], partial(_load, settings, "val", 1000)
    for name, config in BASELINES.items():
        runs = _run(settings, "test", ["ours", "stock", "stock-mixed"], config, load, steps=0)
        work, (ours, stock, mixed) = f"GPU testing, {name}", (run["seconds"] for run in runs)
        rows += [
            Row(work, "stock mmdet, float32", "s", 2, ours, stock),
            Row(work, "stock mmdet, mixed", "s", 1, ours, mixed),
        ]
    return rows


def gpu_sweep(settings: Settings) -> list[Row]:
    """AODRaw's detector, on generated mosaics of its slices' size."""
    people, side = (1, 64) if settings.tiny else (30, 1280)
    load = partial(_mosaics, settings.scratch / "mosaics", people, side)
    [ours] = _run(settings, "sweep", ["ours"], "aodraw/cascade_convnext_raw", load, people)
    seconds, floor = ours["seconds"], ours["floor"]
    return [Row("GPU sweep", "the detector alone", "s", 1.15, seconds, floor, is_ceiling=True)]


def _beside_layers(work: str, figures: dict[str, float | None], target: float) -> Row:
    seconds, floor = figures["seconds"], figures["floor"]
    return Row(work, "our layers alone", "s", target, seconds, floor, is_ceiling=True)


def _run(
    settings: Settings,
    work: str,
    contenders: list[str],
    config: str,
    load: Callable[[], Path],
    steps: int,
    on_gpu: bool = True,
    options: Sequence[str] = (),
) -> list[dict[str, float | None]]:
    """Each contender's median figures. Those that cannot be measured here are None."""
    unknown: dict[str, float | None] = dict.fromkeys(("seconds", "floor", "whole", "gigabytes"))
    if on_gpu and not (machine()["gpu"] or settings.tiny):
        return [unknown] * len(contenders)
    task = [config, load(), steps, *options]
    if settings.tiny:
        task[2:] = [1, *_TINY, *(() if "retina" in config or "crowd" in config else _FEW_ROIS)]
    commands = [["-m", "benchmarks.contenders", work, who, *task] for who in contenders]
    with mock.patch.dict(os.environ, {} if on_gpu else dict(CUDA_VISIBLE_DEVICES="")):
        turns = in_turns(commands, settings.repeats)
    return [
        unknown | {key: median(cost.reported[key] for cost in runs) for key in runs[0].reported}
        for runs in turns
    ]


@cache
def _fullest(settings: Settings) -> Path:
    """Twice, for a batch; and with every box a target, which is the worst case."""
    record = max(records(settings.data, "train"), key=lambda each: len(each["boxes"]))
    record["ignored"] = np.zeros(len(record["boxes"]), dtype=bool)
    return write_load([record] * 2, settings.scratch / "fullest")


@cache
def _load(settings: Settings, split: str, count: int) -> Path:
    listed = records(settings.data, split)
    chosen = np.random.default_rng(0).permutation(len(listed))[: 2 if settings.tiny else count]
    return write_load([listed[at] for at in chosen], settings.scratch / f"{split}_{count}")


def _mosaics(root: Path, count: int, side: int) -> Path:
    """Bright enough for every level."""
    rng, sensor = np.random.default_rng(0), rawlight.Sensor(0.4, 1.4, 256, 4095)
    for at in range(count):
        mosaic = expose(rng.uniform(7000, 9000, (side, side)), sensor, seed=at)
        rawlight.write(rawlight.Frame(mosaic, ("RG", "GB"), packed_axis=0), root / f"{at}.npy")
    images = [dict(id=at, file_name=f"{at}.npy") for at in range(count)]
    boxes = [
        dict(image_id=at, category_id=1, bbox=[8, 8, side / 5, side / 2]) for at in range(count)
    ]
    write_json(root / "val.json", dict(images=images, annotations=boxes))
    return root
