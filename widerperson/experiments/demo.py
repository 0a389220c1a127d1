"""A whole experiment in a few minutes, on generated scenes, with nothing to download."""

import logging
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import read_annotations
from widerperson.data.images import read_rgb
from widerperson.data.scenes.street import write_scenes
from widerperson.errors import InputError
from widerperson.experiments import light
from widerperson.experiments.detection.inputs import PICTURES
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.experiments.runs import Run, train
from widerperson.files import StrPath, new_folder
from widerperson.outputs import Outputs
from widerperson.plugin.runner.work_dir import FINAL, RESULT, WorkDir, earlier_run
from widerperson.report.pictures import save_picture

log = logging.getLogger(__name__)

CONFIG = "demo/frcnn_r18_scratch"
SCENES = {"train": 300, "val": 100, "test": 10}
PICTURES_SAVED = 8
_SCENES = "generated_scenes"
SWEPT_SCENES, LEVELS_E = 20, (1, 3, 10, 30, 100, 300, 1000)
# An example of a requirement and of a camera, so that the page shows how they are answered.
MAX_MISSED_PERCENT, OPTICS = 25, light.Optics(f_number=2, exposure_ms=10, pixel_um=3)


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
    folder = Path(work_dir).expanduser() if work_dir else new_folder(Path("work_dirs", "demo"))
    if earlier_run(folder) and not overwrite:
        raise InputError(f"{folder}: already holds a run. Give --overwrite or another --work-dir.")
    log.info("The demo's data is generated: its figures say nothing about real photos.")
    outputs, data_root = Outputs(folder, "demo"), folder / _SCENES
    pictures = [folder / PICTURES / f"val_{number:04d}.jpg" for number in range(PICTURES_SAVED)]
    outputs.check(pictures)
    with outputs.locked():
        _draw_scenes(scenes, outputs)
        run = train(
            CONFIG, data_root=data_root, work_dir=folder, overwrite=overwrite, options=options
        )
    assert run.result is not None
    assert run.detections is not None
    WorkDir(folder).write_json(folder / RESULT, run.result.to_dict() | {"generated_data": True}, 2)
    truth, found = read_annotations(data_root), run.detections.by_image()
    for image, picture in zip(truth.images, pictures, strict=False):
        with outputs.writing(picture) as temporary:
            rgb = read_rgb(truth.image_path(image))
            save_picture(temporary, rgb, found[image.id], run.result.best_f1.score or 0)
    sweep = light.sweep(
        folder / FINAL,
        truth,
        sensor="generic",
        whole_image=True,
        limit=SWEPT_SCENES,
        levels_e=LEVELS_E,
        max_missed_percent=MAX_MISSED_PERCENT,
        optics=OPTICS,
        work_dir=folder / "light",
        overwrite=overwrite,
    )
    return Demo(**vars(run), sweep=sweep)


def _draw_scenes(scenes: Mapping[str, int], outputs: Outputs) -> None:
    """They are drawn elsewhere first, so that a user's file in the way is found in time."""
    with tempfile.TemporaryDirectory() as scratch:
        for seed, (split, count) in enumerate(scenes.items()):
            write_scenes(Path(scratch), split, count, np.random.default_rng(seed))
        drawn = filter(Path.is_file, Path(scratch).rglob("*"))
        sources = {outputs.folder / _SCENES / path.relative_to(scratch): path for path in drawn}
        outputs.check(sources)
        for path, source in sources.items():
            with outputs.writing(path) as temporary:
                shutil.copyfile(source, temporary)
