"""A trained model, from its checkpoint alone."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import mmcv
import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DefaultScope

from widerperson.data import Floats
from widerperson.data.images import stated_size_wh
from widerperson.errors import InputError
from widerperson.experiments.configs import load_config
from widerperson.files import StrPath
from widerperson.plugin.datasets.classes import person_label
from widerperson.plugin.datasets.metric import detection_rows
from widerperson.plugin.runner.checkpoints import (
    describe,
    load_weights,
    read_checkpoint,
    require_same_model,
    sees_mosaics,
)
from widerperson.plugin.runner.config import blamed_on, resize_to_input_size
from widerperson.plugin.runner.precision import accelerate
from widerperson.plugin.upstream.registries import require_registered


class Detector:
    """Detect people in images with a trained checkpoint, on the GPU if there is one.

    Args:
        precision: `auto`, `mixed` or `full`. By default, that of the checkpoint's run.
        config: for a checkpoint that does not describe its model, such as one of mmdet's.
        options: changes to the config, or with none, to the checkpoint's `model` and `input_size`.

    `Detector("final.pth")("street.jpg")` gives a row of `x1 y1 x2 y2 score` for each person.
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
        self.model_config = copy.deepcopy(cfg.model)  # some of mmdet's models add to theirs
        self.steps = described["test_pipeline"]
        with blamed_on(source), DefaultScope.overwrite_default_scope("mmdet"):
            self.model = MODELS.build(self.model_config)
            self._pipeline = Compose(self.steps)
        load_weights(self.model, saved["state_dict"], checkpoint)
        require_same_model(meta, cfg, checkpoint)
        self.person_label = person_label(meta, cfg, checkpoint)
        self.sees_mosaics = sees_mosaics(cfg)
        model, precision = self.model.to(get_device()).eval(), precision or described["precision"]
        self.dtype = accelerate(model, precision, self.sees_mosaics)

    @cached_property
    def identity(self) -> str:
        """A hash of the weights and of all the settings that change the boxes."""
        settings = [self.model_config, self.steps, self.person_label, self.dtype]
        if self.dtype and self.sees_mosaics:
            settings.append("the backbone in float32")
        digest = hashlib.sha256(repr(settings).encode())
        for weights in self.model.state_dict().values():
            digest.update(weights.cpu().flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def __call__(self, image: StrPath) -> Floats:
        """Rows of `x1 y1 x2 y2 score` in pixels of the upright image, the best first."""
        return self.people(self.predict(image))

    @torch.no_grad()
    def predict(self, image: StrPath) -> list[Any]:
        """mmdet's one sample for the image; or none if resizing would leave it no pixels."""
        return [] if self._vanishes(Path(image)) else self.model.test_step(self.batch(image))

    def people(self, samples: Sequence[Any]) -> Floats:
        rows = [detection_rows(each.pred_instances, self.person_label) for each in samples]
        return np.concatenate([np.empty((0, 5)), *rows])

    def batch(self, image: StrPath) -> Any:
        """The image as the model's test pipeline prepares it."""
        return pseudo_collate([self._pipeline(dict(img_path=str(image), img_id=0))])

    def prepare_loaded(self, loaded: dict[str, Any]) -> Any:
        """The same, from an `img` that stands for what the pipeline's first step would load."""
        shape = loaded["img"].shape[:2]
        results = dict(img_id=0, img_shape=shape, ori_shape=shape) | loaded
        return Compose(self._pipeline.transforms[1:])(results)

    @torch.no_grad()
    def people_in(self, batch: Any) -> list[Floats]:
        return [self.people([sample]) for sample in self.model.test_step(batch)]

    def _vanishes(self, image: Path) -> bool:
        """As a strip of 600 by 1 does. Nobody can be found in it."""
        steps = () if self.sees_mosaics else self.steps
        scales = [step["scale"] for step in steps if step.get("keep_ratio") and step.get("scale")]
        pairs = [(each, each) if isinstance(each, int) else tuple(each) for each in scales]
        return any(0 in mmcv.rescale_size(stated_size_wh(image), pair) for pair in pairs)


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
