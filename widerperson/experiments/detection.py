"""Finding people in photos, from a checkpoint alone."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import Config, ConfigDict
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DefaultScope

from widerperson.data import Detections, ImageId, names
from widerperson.data.coco_results import write_coco_results
from widerperson.data.images import checked_size_wh, read_rgb
from widerperson.data.model import Floats
from widerperson.errors import InputError, some_of
from widerperson.experiments.configs import load_config
from widerperson.files import StrPath
from widerperson.plugin.checkpoints import (
    describe,
    load_weights,
    read_checkpoint,
    require_same_model,
)
from widerperson.plugin.classes import person_label
from widerperson.plugin.config import blamed_on, resize_to_input_size
from widerperson.plugin.metric import detection_rows
from widerperson.plugin.precision import accelerate
from widerperson.plugin.upstream.registries import require_registered
from widerperson.progress import track
from widerperson.report.pictures import DEFAULT_MIN_SCORE, save_picture

log = logging.getLogger(__name__)

DETECTIONS, PICTURES = "detections.json", "pictures"


class Detector:
    """The model that a checkpoint describes, or else `config` does, on the GPU if there is one.

    `options` change the config; with none, they change the checkpoint's `model` and `input_size`.
    """

    def __init__(
        self,
        checkpoint: StrPath,
        precision: str | None = None,
        *,
        config: Config | StrPath | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        saved = read_checkpoint(checkpoint)
        meta = saved["meta"]
        cfg = load_config(config or _own_config(meta, checkpoint), options)
        resize_to_input_size(cfg)
        described, source = describe(cfg), config or checkpoint
        if not described["test_pipeline"]:
            raise InputError(f"{source}: has no test_dataloader with a pipeline.")
        self.model_config, self.steps = ConfigDict(cfg.model), described["test_pipeline"]
        with blamed_on(source), DefaultScope.overwrite_default_scope("mmdet"):
            self.model = MODELS.build(self.model_config)
            self._pipeline = Compose(self.steps)
        load_weights(self.model, saved["state_dict"], checkpoint)
        require_same_model(meta, cfg, checkpoint)
        self.person_label = person_label(meta, cfg, checkpoint)
        self.dtype = accelerate(
            self.model.to(get_device()).eval(), precision or described["precision"]
        )

    def __call__(self, image: StrPath) -> Floats:
        """Rows of `x1 y1 x2 y2 score` in pixels of the upright image, the best first."""
        return self.people_in(self.batch(image))[0]

    def batch(self, image: StrPath) -> Any:
        """The image as the model's test pipeline prepares it."""
        return pseudo_collate([self._pipeline(dict(img_path=str(image), img_id=0))])

    @torch.no_grad()
    def people_in(self, batch: Any) -> list[Floats]:
        samples = self.model.test_step(batch)
        return [detection_rows(each.pred_instances, self.person_label) for each in samples]


def _own_config(meta: Mapping[str, Any], checkpoint: StrPath) -> Config:
    if not (meta.get("model") and meta.get("test_pipeline")):
        raise InputError(
            f"{checkpoint}: does not describe its model, as those from `widerperson train` do. "
            "`widerperson test CONFIG CHECKPOINT` and `light --config` take it from a config."
        )
    require_registered([meta["model"], meta["test_pipeline"]], checkpoint)
    loader = dict(dataset=dict(pipeline=meta["test_pipeline"]))
    settings = dict(model=meta["model"], precision=meta.get("precision", "full"))
    settings["person_label"] = meta.get("person_label")
    return Config(settings | dict(test_dataloader=loader), cfg_text=" ", filename=str(checkpoint))


def detect(
    checkpoint: StrPath,
    inputs: Sequence[StrPath],
    out: StrPath,
    *,
    min_score: float = DEFAULT_MIN_SCORE,
    precision: str | None = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
) -> Detections:
    """Detect in images and folders of images, and write `detections.json` and `pictures/` in `out`.

    The file has every detection, as COCO results whose ids are the images' paths from the folder
    that holds them all. The pictures show those from `min_score` up.
    """
    out = Path(out).expanduser()
    photos = _find_photos(inputs, (out / PICTURES).resolve())
    taken = [name for name in (DETECTIONS, PICTURES) if (out / name).exists()]
    if taken and not overwrite:
        raise InputError(f"{out}: already has {taken[0]}. Choose another --out, or --overwrite.")
    for name, path in track(list(photos.items()), "Checking images", len(photos)):
        try:
            checked_size_wh(path)
        except InputError as error:
            if not skip_unreadable:
                raise
            log.warning("Skipped %s", error)
            del photos[name]

    detector = Detector(checkpoint, precision)
    found: dict[ImageId, Floats] = {}
    for name, path in track(photos.items(), "Detecting", len(photos)):
        found[name] = detector(path)
        picture = out / PICTURES / (name if name.endswith(".jpg") else f"{name}.jpg")
        save_picture(picture, read_rgb(path), found[name], min_score)
    detections = Detections.from_images(found)
    write_coco_results(detections, out / DETECTIONS)
    return detections


def _find_photos(inputs: Sequence[StrPath], own_pictures: Path) -> dict[str, Path]:
    """By name. Pictures from an earlier run are never taken for photos, so none is overwritten."""
    paths: list[Path] = []
    for given in inputs:
        path = Path(os.path.normpath(Path(given).expanduser().absolute()))
        if not path.exists():
            raise InputError(f"{given}: no such file or folder.")
        if path.resolve().is_relative_to(own_pictures):
            raise InputError(f"{given}: lies where the pictures are written. Choose another --out.")
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file()
            and not names.is_clutter(file.relative_to(path))
            and not file.resolve().is_relative_to(own_pictures)
        ]
        photos = [file for file in files if names.is_image_name(file.name)]
        if path.is_dir() and not photos:
            raise InputError(f"{given}: holds no images ({' '.join(names.IMAGE_SUFFIXES)}).")
        if skipped := [file.name for file in files if not names.is_image_name(file.name)]:
            log.warning("%s: skipped %s: not a known kind of image.", given, some_of(skipped))
        paths += photos or [path]
    if not paths:
        raise InputError("Give at least one image or folder.")
    root = os.path.commonpath([path.parent for path in paths])
    return {path.relative_to(root).as_posix(): path for path in paths}
