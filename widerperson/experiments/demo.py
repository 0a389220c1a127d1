"""A whole experiment in a few minutes, on generated scenes, with nothing to download."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.analysis.light.sweep import Sweep
from widerperson.data import read_annotations
from widerperson.data.images import read_rgb
from widerperson.data.scenes import write_scenes
from widerperson.errors import InputError
from widerperson.experiments import light
from widerperson.experiments.detection import PICTURES
from widerperson.experiments.runs import Run, train
from widerperson.files import StrPath, unused_name, write_json
from widerperson.plugin.work_dir import FINAL, RESULT, earlier_run
from widerperson.report.pictures import save_picture

log = logging.getLogger(__name__)

CONFIG = "demo/frcnn_r18_scratch"
SCENES = {"train": 300, "val": 100, "test": 10}
PICTURES_SAVED = 8
SWEPT_SCENES, LEVELS_E = 20, (1, 3, 10, 30, 100, 300, 1000)


@dataclass(frozen=True)
class Demo(Run):
    sweep: Sweep = field(kw_only=True)


def demo(
    work_dir: StrPath | None = None,
    *,
    overwrite: bool = False,
    scenes: Mapping[str, int] = SCENES,
    options: Mapping[str, Any] | None = None,
) -> Demo:
    """Draw scenes, train on some, score and picture the others, and darken a few of those."""
    folder = Path(work_dir).expanduser() if work_dir else unused_name(Path("work_dirs", "demo"))
    if earlier_run(folder) and not overwrite:
        raise InputError(f"{folder}: already holds a run. Give --overwrite or another --work-dir.")
    log.info("The demo's data is generated: its figures say nothing about real photos.")
    data_root = folder / "generated_scenes"
    for seed, (split, count) in enumerate(scenes.items()):
        write_scenes(data_root, split, count, np.random.default_rng(seed))

    run = train(CONFIG, data_root=data_root, work_dir=folder, overwrite=overwrite, options=options)
    assert run.result is not None
    assert run.detections is not None
    write_json(folder / RESULT, run.result.to_dict() | {"generated_data": True}, indent=2)
    truth, found = read_annotations(data_root), run.detections.by_image()
    for image in truth.images[:PICTURES_SAVED]:
        picture = folder / PICTURES / f"{image.id}.jpg"
        save_picture(picture, read_rgb(truth.image_path(image)), found[image.id])
    sweep = light.sweep(
        folder / FINAL,
        truth,
        sensor="generic",
        whole_image=True,
        limit=SWEPT_SCENES,
        levels_e=LEVELS_E,
        gain_modes=("fixed", "adjusted"),
        work_dir=folder / "light",
        overwrite=overwrite,
    )
    return Demo(**vars(run), sweep=sweep)
