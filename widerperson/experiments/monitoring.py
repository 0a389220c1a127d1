"""What `train` leaves to look at: a batch as the model sees it, and the course of the run."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmengine.dist import master_only
from mmengine.hooks import Hook
from torch import Tensor

from widerperson.data import Floats
from widerperson.data.images import Pixels, jpeg
from widerperson.evaluation.result import VERSIONS
from widerperson.plugin.runner.losses import Step
from widerperson.report.pictures import batch_picture
from widerperson.report.training_figure import Series, training_png

BATCH, PLOT, HISTORY = "batch.jpg", "training.png", "history.json"
_IMAGES_SHOWN = 8
_FULL_AUGMENTATION_FROM = 50  # steps; collages and pasted crowds need earlier photos
_POINTS = 200  # of each loss, which are its means over equal parts of the run


class MonitorHook(Hook):
    """Draws the first steps' images at once, and later ones when augmentation is under way."""

    def __init__(self) -> None:
        self._shown: list[Any] = []
        self._recent: dict[str, list[float]] = defaultdict(list)
        self._history: dict[str, Series] = {"losses": {}, "mr_percent": {}}

    @master_only
    def before_train(self, runner: Any) -> None:
        files = runner.files
        files.check(files.folder / name for name in (BATCH, PLOT, HISTORY))
        if runner.iter and (saved := files.folder / HISTORY).is_file():
            earlier = json.loads(saved.read_bytes())
            for kind, series in self._history.items():
                for name, points in earlier[kind].items():
                    series[name] = [point for point in points if point[0] <= runner.iter]

    @master_only
    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any) -> None:
        if batch_idx == _FULL_AUGMENTATION_FROM:
            self._shown = []
        if len(self._shown) < _IMAGES_SHOWN and batch_idx < 2 * _FULL_AUGMENTATION_FROM:
            self._shown += map(_with_boxes, data_batch["inputs"], data_batch["data_samples"])
            picture = batch_picture(self._shown[:_IMAGES_SHOWN])
            runner.files.write_bytes(runner.files.folder / BATCH, jpeg.encoded(picture, quality=90))

    @master_only
    def after_losses(self, runner: Any, steps: Sequence[Step]) -> None:
        for step in steps:
            for name in (name for name in step.figures if "loss" in name):
                self._recent[name].append(step.figures[name])
            if step.number % -(-runner.max_iters // _POINTS) == 0:
                for name, values in self._recent.items():
                    self._history["losses"].setdefault(name, []).append(
                        (step.number, fmean(values))
                    )
                self._recent.clear()

    @master_only
    def after_val_epoch(self, runner: Any, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            if key.endswith("/mr_percent"):
                name = key.removesuffix("/mr_percent").replace("/", " ")
                self._history["mr_percent"].setdefault(name, []).append((runner.iter, value))
        if runner.iter < runner.max_iters:
            self.after_train(runner)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        runner.files.write_json(runner.files.folder / HISTORY, VERSIONS | self._history)

    @master_only
    def after_train(self, runner: Any) -> None:
        runner.files.write_bytes(runner.files.folder / PLOT, training_png(**self._history))


def _with_boxes(image: Tensor, sample: Any) -> tuple[Pixels, Floats, Floats]:
    """RGB, the targets and the ignore regions. What is not a photo is shown in grey."""
    values = image.permute(1, 2, 0).float().numpy(force=True)
    if values.shape[2] != 3:
        values = values.mean(axis=2, keepdims=True).repeat(3, axis=2)
    if image.is_floating_point() and not 2 < values.max() < 300:
        values = 255 * (values.clip(0) / max(values.max(), 1e-9)) ** 0.45
    people, ignored = (
        np.array(get_box_tensor(each.bboxes).tolist() if each else [])
        for each in (sample.get("gt_instances"), sample.get("ignored_instances"))
    )
    return values[..., ::-1].clip(0, 255).astype(np.uint8), people, ignored
