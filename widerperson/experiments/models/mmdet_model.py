"""An mmdet model, from one of our checkpoints alone, or from any checkpoint with its config."""

import copy
import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import mmcv
import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.dataset import Compose, pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope

from rawlight import Frame
from widerperson.data import Annotations
from widerperson.data.images import Pixels
from widerperson.errors import InputError
from widerperson.experiments.configs import config_of_checkpoint, load_config
from widerperson.experiments.models.base import (
    Found,
    Model,
    Prepared,
    chosen_device,
    identity_of,
    parameters_of,
)
from widerperson.files import StrPath
from widerperson.plugin.datasets.batches import padded
from widerperson.plugin.datasets.classes import has_several_classes, person_label
from widerperson.plugin.datasets.metric import detection_rows
from widerperson.plugin.models.caps import CapWatch
from widerperson.plugin.models.visible_head import VisibleCrowdHead
from widerperson.plugin.runner.checkpoints import (
    Checkpoint,
    describe,
    load_weights,
    require_same_model,
    sees_mosaics,
)
from widerperson.plugin.runner.config import (
    blamed_on,
    fit_pipelines,
    input_size_of,
    pedestrian_datasets,
)
from widerperson.plugin.runner.mmdet_configs import use_pedestrian_data
from widerperson.plugin.runner.precision import accelerate
from widerperson.plugin.runner.seen import SeenImages

log = logging.getLogger(__name__)

_PHOTO_LOADERS = ("LoadUprightImage", "LoadImageFromFile", "LoadImageFromNDArray")


class MmdetModel(Model):
    """An image that is given as pixels stands for what its pipeline would load."""

    def __init__(
        self,
        checkpoint: StrPath,
        precision: str | None = None,
        device: object = None,
        config: Config | StrPath | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.device = chosen_device(device)
        saved = Checkpoint.of(checkpoint).content
        self._meta = meta = saved["meta"]
        cfg = load_config(config or config_of_checkpoint(meta, checkpoint), options)
        if "model" in meta and not pedestrian_datasets(cfg):  # `train` fitted it to our data
            use_pedestrian_data(cfg)
        fit_pipelines(cfg)
        described, source = describe(cfg), cfg.filename or checkpoint
        if not described["test_pipeline"]:
            raise InputError(f"{source}: has no test_dataloader with a pipeline.")
        self.model_config = copy.deepcopy(cfg.model)  # some of mmdet's models add to theirs
        self.steps = described["test_pipeline"]
        with blamed_on(source), DefaultScope.overwrite_default_scope("mmdet"):
            self.network = MODELS.build(self.model_config)
            self._pipeline = Compose(self.steps)
        load_weights(self.network, saved["state_dict"], checkpoint)
        require_same_model(meta, cfg, checkpoint, is_size_chosen="input_size" in (options or {}))
        self.person_label = person_label(meta, cfg, checkpoint)
        self.threshold, self.parameters = meta.get("threshold"), parameters_of(self.network)
        self.sees_mosaics, loader = sees_mosaics(cfg), self.steps[0]
        is_colour = loader.get("color_type", "color") == "color"
        self.reads_files = not (is_colour and loader["type"].endswith(_PHOTO_LOADERS))
        self._has_classes, self.levels = has_several_classes(meta, cfg), loader.get("levels")
        self.input_size = input_size_of(self.steps)
        self.network = revert_sync_batchnorm(self.network).to(self.device).eval()
        self.dtype = accelerate(
            self.network, precision or described["precision"], self.sees_mosaics
        )

    @cached_property
    def identity(self) -> str:
        settings = [self.model_config, self.steps, self.person_label, self.dtype]
        if self.dtype and self.sees_mosaics:
            settings.append("the backbone in float32")
        return identity_of(self.network, settings)

    @cached_property
    def seen(self) -> SeenImages:
        return SeenImages.of(self._meta)

    def prefer_boxes(self, kind: str | None, truth: Annotations) -> None:
        """Give the `whole` or the `visible` box, if it has both and its config does not choose.

        By default that is the kind that the dataset was said to have in training, or its file says.
        """
        if not kind:
            is_visible = truth.name in self._meta.get("datasets_of_visible_boxes", ())
            kind = "visible" if is_visible else truth.box_kind
        head = getattr(self.network, "bbox_head", None)
        if isinstance(head, VisibleCrowdHead):
            head.test_cfg.boxes = head.test_cfg.get("boxes") or kind
            log.info(f"Testing the model's {head.test_cfg.boxes} boxes (model.test_cfg.boxes).")

    def prepare(self, image: Pixels | Path) -> Prepared | None:
        if isinstance(image, Path):
            return self._prepared(self._pipeline(dict(img_path=str(image), img_id=0)))
        if self.input_size and 0 in mmcv.rescale_size(image.shape[1::-1], self.input_size):
            return None  # as for a strip of 600 by 1, in which nobody can be found
        bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        as_floats = self.steps[0].get("to_float32")
        return self._prepare_loaded(dict(img=bgr.astype(np.float32) if as_floats else bgr))

    def prepare_frame(self, frame: Frame) -> Prepared:
        """For a model that `sees_mosaics`. The mosaic may be a tensor on any device."""
        mosaic = frame.mosaic_dn
        mosaic = mosaic.cpu().numpy() if isinstance(mosaic, torch.Tensor) else mosaic
        frame = replace(frame, mosaic_dn=mosaic)
        return self._prepare_loaded(dict(img=mosaic, frame=frame, img_path=frame.source))

    def _prepare_loaded(self, loaded: dict[str, Any]) -> Prepared:
        """From what the pipeline's first step would give."""
        shape = loaded["img"].shape[:2]
        results = dict(img_id=0, img_path=None, img_shape=shape, ori_shape=shape) | loaded
        return self._prepared(Compose(self._pipeline.transforms[1:])(results))

    @torch.no_grad()
    def find(self, batch: list[Any]) -> list[Found]:
        with closing(CapWatch(self.network, self.model_config)) as watch:
            samples = self.network.test_step(pseudo_collate(batch))
            caps = watch.reached(samples)
        return list(map(self._found, samples, caps))

    def _found(self, sample: Any, caps: list[str]) -> Found:
        predicted = sample.pred_instances
        rows, labels = detection_rows(predicted), predicted.labels.cpu().numpy()
        people = rows[labels == self.person_label]
        return Found(people, caps, (rows, labels) if self._has_classes else None)

    def _prepared(self, example: dict[str, Any]) -> Prepared:
        divisor = getattr(self.network.data_preprocessor, "pad_size_divisor", 1)
        return Prepared(padded(example["inputs"].shape[-2:], divisor), example)
