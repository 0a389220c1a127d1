"""mmengine's runner, with our checkpoints, precision and a quiet console.

Configs select it with `runner_type`, so mmdet's own scripts get all of this too.
"""

import copy
import logging
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import is_main_process, master_only
from mmengine.logging import MMLogger
from mmengine.registry import RUNNERS
from mmengine.runner import BaseLoop, Runner
from torch import nn

from widerperson.data.formats import split_names
from widerperson.errors import InputError, TrainingError
from widerperson.files import StrPath, write_json, write_text
from widerperson.plugin import work_dir
from widerperson.plugin.checkpoints import (
    describe,
    load_weights,
    read_checkpoint,
    require_same_model,
    write_checkpoint,
)
from widerperson.plugin.classes import labels_of, require_classes
from widerperson.plugin.config import blamed_on, complete, pedestrian_datasets
from widerperson.plugin.hooks import ProgressHook, diverged
from widerperson.plugin.metric import MissRateMetric
from widerperson.plugin.precision import accelerate, fused, match_layouts
from widerperson.plugin.processes import SameModelHook, batch_per_process, join
from widerperson.plugin.upstream.resume import schedule_replayed

log = logging.getLogger(__name__)


@RUNNERS.register_module()
class PedestrianRunner(Runner):
    _resume: bool
    _load_from: str | None
    _train_dataloader: Any
    optim_wrapper: Any

    _overwrite = False
    _loaded_meta: Mapping[str, Any] = {}
    _first_iter: int | None = None  # where this process began to train; None when testing

    @classmethod
    def from_cfg(cls, cfg: Config) -> "PedestrianRunner":
        cfg = copy.deepcopy(cfg)
        complete(cfg)
        join(cfg)
        # mmengine shares loggers and message hubs between runs of one name begun in one second.
        cfg.experiment_name = f"{Path(cfg.filename or 'run').stem}_{uuid.uuid4().hex[:6]}"
        with blamed_on(cfg.filename):
            return super().from_cfg(cfg)

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict) and isinstance(self._train_dataloader, dict):  # not yet built
            share = batch_per_process(self._train_dataloader.get("batch_size", 1))
            self._train_dataloader = {**self._train_dataloader, "batch_size": share}
        return super().build_train_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        if isinstance(optim_wrapper, dict) and isinstance(optim_wrapper.get("optimizer"), dict):
            optimizer = fused(optim_wrapper["optimizer"], get_device())
            optim_wrapper = {**optim_wrapper, "optimizer": optimizer}
        return super().build_optim_wrapper(optim_wrapper)

    @property
    def detector(self) -> Any:
        return getattr(self.model, "module", self.model)

    def train(self, resume: bool | StrPath = False, overwrite: bool = False) -> nn.Module:
        """Train, and leave `final.pth` and the validation split's `result.json`.

        `resume` is a checkpoint, or True for the work dir's latest. It defaults to the config's.
        """
        folder, self._first_iter, self._overwrite = Path(self.work_dir), 0, overwrite
        if self._resume:  # mmengine's way to say it
            resume, self._load_from = resume or self._load_from or True, None
        resume_from = work_dir.claim(folder, resume, overwrite, self._load_from)
        self._resume, self._load_from = bool(resume_from), resume_from or self._load_from
        if resume is True and not resume_from:
            log.warning("%s: has no checkpoint to resume, so training starts afresh.", folder)
        self.register_hook(SameModelHook())
        with self._reporting():
            self._skip_absent_validation()
            with blamed_on(self.cfg.filename):
                _, validation = self.train_loop, self.val_loop  # building them checks the data
                self._check_classes(self.train_loop)
                self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)
            model = super().train()
            self.save_checkpoint(self.work_dir, work_dir.FINAL, save_optimizer=False)
            if validation and self.iter == self._first_iter:  # resumed with no step left to take
                validation.run()
        if result := getattr(miss_rate_metric(validation), "result", None):
            write_json(folder / work_dir.RESULT, result.to_dict(), indent=2)
        return model

    def test(self) -> dict[str, Any]:
        with self._reporting():
            with blamed_on(self.cfg.filename):
                _ = self.test_loop  # building it checks the data
            return super().test()

    def resume(self, filename: str, **settings: Any) -> None:
        schedulers = self.param_schedulers
        replay = isinstance(schedulers, list) and not any(each.by_epoch for each in schedulers)
        with schedule_replayed(self) if replay else nullcontext():
            super().resume(filename, resume_param_scheduler=not replay)
        if optimizer := getattr(self.optim_wrapper, "optimizer", None):
            match_layouts(optimizer)

    def build_logger(self, log_level: int | str = "INFO", **settings: Any) -> MMLogger:
        """Everything goes to the log file, and only errors to the console."""
        logger = super().build_logger(log_level, str(Path(self.work_dir, work_dir.LOG)))
        console = logger.handlers[0]
        console.setStream(sys.stderr)
        console.setLevel(logging.ERROR)
        return logger

    def dump_config(self) -> None:
        """Put off until the data has been checked, so that a false start replaces nothing."""

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        self.dtype = accelerate(model.to(get_device()), self.cfg.get("precision", "full"))
        if self.dtype == torch.float16 and self.optim_wrapper:  # its small gradients need scaling
            self.optim_wrapper.update(type="AmpOptimWrapper")
        if self.distributed and not model_wrapper_cfg:
            # mmengine names the device by LOCAL_RANK, which is wrong on a CPU and under Slurm.
            model_wrapper_cfg = dict(
                device_ids=[torch.cuda.current_device()] if torch.cuda.is_available() else None,
                find_unused_parameters=self.cfg.get("find_unused_parameters", False),
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def load_checkpoint(self, filename: str, *args: Any, **settings: Any) -> dict[str, Any]:
        checkpoint = read_checkpoint(filename)
        if self._resume and "optimizer" not in checkpoint:
            raise InputError(
                f"{filename}: has no optimiser state to resume from. Use an iter_*.pth, or start "
                "a new run from these weights with --cfg-options load_from=FILE."
            )
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        fine_tuning = self._first_iter is not None and not self._resume
        load_weights(self.detector, checkpoint["state_dict"], filename, strict=not fine_tuning)
        if not fine_tuning:
            require_same_model(checkpoint["meta"], self.cfg, filename)
        self._has_loaded, self._loaded_meta = True, checkpoint["meta"]
        return checkpoint

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: None = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        weights = self.detector.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise diverged(self, "the weights")
        run = dict(epoch=self.epoch, iter=self.iter, seed=self.seed)
        run["dataset_meta"] = getattr(self.train_dataloader.dataset, "metainfo", None)
        run |= (meta or {}) | describe(self.cfg)
        checkpoint: dict[str, Any] = dict(meta=run, state_dict=weights)
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
            # What CheckpointHook needs in order to go on deleting its older files.
            kept = self.message_hub.runtime_info.items()
            hub = {k: v for k, v in kept if k.startswith(("keep_ckpt_ids", "best_"))}
            checkpoint["message_hub"] = dict(log_scalars={}, runtime_info=hub, resumed_keys={})
        if save_optimizer and save_param_scheduler and self.param_schedulers:
            checkpoint["param_schedulers"] = [each.state_dict() for each in self.param_schedulers]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(checkpoint, Path(out_dir, filename))

    def load_or_resume(self) -> None:
        """The last thing before the first step, so the data and the weights have proved good."""
        super().load_or_resume()
        self._name_labels()
        if self._first_iter is None:
            return
        self._first_iter = self.iter
        if is_main_process():
            if self._overwrite:
                work_dir.clear(Path(self.work_dir))
            self._write_config()
        precision = str(self.dtype or torch.float32).removeprefix("torch.")
        start = f"Resuming at {self.iter:,} of" if self._resume else "Running"
        batch = self.world_size * self._train_dataloader["batch_size"] if self.distributed else 0
        shared = f", with a batch of {batch} over {self.world_size} processes" * self.distributed
        log.info(f"{start} {self.max_iters:,} iterations on {get_device()} in {precision}{shared}.")

    def _check_classes(self, loop: Any) -> None:
        if getattr(dataset := loop.dataloader.dataset, "all_classes", False):
            require_classes(self.cfg, dataset.metainfo["classes"])

    def _name_labels(self) -> None:
        """The model's labels need not be in the order of the scored split's categories."""
        meta, source = self._loaded_meta, self._load_from or "The model"
        if self._first_iter is not None:
            learnt = getattr(self.train_dataloader.dataset, "metainfo", None)
            meta, source = dict(dataset_meta=learnt), "The training split"
        for loop in (self._val_loop, self._test_loop):
            metric = miss_rate_metric(loop) if isinstance(loop, BaseLoop) else None
            if metric and getattr(loop.dataloader.dataset, "all_classes", False):
                labels = labels_of(meta, self.cfg, metric.truth, source)
                metric.dataset_meta = metric.dataset_meta | labels

    def _write_config(self) -> None:
        """Less any resuming and the launcher, which a new run from this file must not inherit."""
        config = copy.deepcopy(self.cfg)
        config.pop("launcher", None)
        if config.get("resume"):
            config.resume, config.load_from = False, None
        write_text(Path(self.work_dir, work_dir.CONFIG), config.pretty_text)

    def _init_model_weights(self) -> None:
        if not self._resume:  # a resumed run needs no download
            super()._init_model_weights()

    def _skip_absent_validation(self) -> None:
        for dataset in pedestrian_datasets(self.cfg, "val_dataloader"):
            root = dataset["data_root"]
            if dataset["split"] == "val" and {"train", "val"} & set(split_names(root)) == {"train"}:
                log.warning("%s: has no val split, so the model will not be scored.", root)
                self._val_loop = None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Copy the package's messages to the log file, and leave no progress bar running."""
        package = logging.getLogger("widerperson")
        handlers = package.handlers
        # Any handler silences the one that shows warnings in a program with no logging set up.
        fallback = [] if package.hasHandlers() else [logging.lastResort]
        package.handlers = [*handlers, *filter(None, fallback), *self.logger.handlers[1:]]
        try:
            yield
        except torch.cuda.OutOfMemoryError as error:
            raise TrainingError(
                "The GPU is out of memory. Free it, lower input_size, or in training put fewer "
                "images through at once with --cfg-options train_cfg.images_per_pass=1."
            ) from error
        finally:
            package.handlers = handlers
            for hook in self.hooks:
                if isinstance(hook, ProgressHook):
                    hook.close()


def miss_rate_metric(loop: Any) -> MissRateMetric | None:
    """The `MissRateMetric` of a validation or test loop, if there is a loop and it has one."""
    metrics = loop.evaluator.metrics if loop else []
    return next((metric for metric in metrics if isinstance(metric, MissRateMetric)), None)
