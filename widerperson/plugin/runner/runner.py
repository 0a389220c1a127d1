"""mmengine's runner, with our checkpoints, precision and a quiet console.

Configs select it with `runner_type`, so mmdet's own scripts get all of this too.
"""

import copy
import logging
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.logging import MMLogger
from mmengine.registry import RUNNERS
from mmengine.runner import BaseLoop, Runner
from torch import nn

from rawlight.errors import WriteError
from rawlight.writing import NO_ROOM
from widerperson.data.conversion import usual_file_name
from widerperson.data.searching import is_one_split
from widerperson.errors import InputError, TrainingError
from widerperson.files import StrPath
from widerperson.plugin.datasets.classes import labels_of, require_classes
from widerperson.plugin.datasets.metric import MissRateMetric
from widerperson.plugin.models.ignoring.check import require_ignoring
from widerperson.plugin.runner import first_weights, logs, splits, work_dir
from widerperson.plugin.runner.checkpoints import (
    describe,
    load_weights,
    read_checkpoint,
    require_same_model,
    sees_mosaics,
)
from widerperson.plugin.runner.config import blamed_on, complete, pedestrian_datasets
from widerperson.plugin.runner.fusing import fused, prepare_fused_step
from widerperson.plugin.runner.hooks import CapHook, DatasetOrderHook, ProgressHook, diverged
from widerperson.plugin.runner.losses import LossHook, learning_rate
from widerperson.plugin.runner.precision import accelerate, name_of
from widerperson.plugin.runner.processes import SameModelHook, batch_per_process, from_main, joined
from widerperson.plugin.upstream.checkpoint_hook import OwnCheckpointHook
from widerperson.plugin.upstream.resume import schedule_replayed

log = logging.getLogger(__name__)


@RUNNERS.register_module()
class PedestrianRunner(Runner):
    _resume: bool
    _load_from: str | None
    _train_dataloader: Any
    _val_loop: Any
    model: nn.Module
    optim_wrapper: Any

    _overwrite = False
    _loaded_meta: Mapping[str, Any] = {}
    _first_iter: int | None = None  # where this process began to train; None when testing
    _start: dict[str, Any]  # what the run began with, which its checkpoints repeat

    @classmethod
    def from_cfg(cls, cfg: Config) -> "PedestrianRunner":
        cfg = copy.deepcopy(cfg)
        complete(cfg)
        # mmengine shares loggers and message hubs between runs of one name begun in one second.
        cfg.experiment_name = f"{Path(cfg.filename or 'run').stem}_{uuid.uuid4().hex[:6]}"
        with joined(cfg), blamed_on(cfg.filename):
            return super().from_cfg(cfg)

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        if isinstance(hook, dict) and str(hook.get("type")).split(".")[-1] == "CheckpointHook":
            hook = {**hook, "type": OwnCheckpointHook}
        if isinstance(hook, dict) and str(hook.get("type")).split(".")[-1] == "RuntimeInfoHook":
            hook = {**hook, "type": LossHook}
        super().register_hook(hook, priority)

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

    @cached_property
    def files(self) -> work_dir.WorkDir:
        return work_dir.WorkDir(self.work_dir)

    def files_in(self, folder: StrPath) -> work_dir.WorkDir:
        return self.files if Path(folder) == self.files.folder else work_dir.WorkDir(folder)

    def train(self, resume: bool | StrPath = False, overwrite: bool = False) -> nn.Module:
        """Train, and leave `final.pth` and the validation split's detections and `result.json`.

        `resume` is a checkpoint, or True for the work dir's latest. It defaults to the config's.
        """
        self._first_iter, self._overwrite = 0, overwrite
        if self._resume:  # mmengine's way to say it
            resume, self._load_from = resume or self._load_from or True, None
        self.register_hook(SameModelHook())
        with self._reporting(), ExitStack() as held:
            from_main(lambda: held.enter_context(self.files.locked()))
            resume_from = from_main(lambda: self.files.claim(resume, overwrite, self._load_from))
            self._resume, self._load_from = bool(resume_from), resume_from or self._load_from
            if resume is True and not resume_from:
                log.warning("%s: has no checkpoint, so training starts afresh.", self.work_dir)
            with blamed_on(self.cfg.filename):
                self._prepare(resume_from)
                _, validation = self.train_loop, self.val_loop  # building them checks the data
                if getattr(dataset := self.train_dataloader.dataset, "all_classes", False):
                    require_classes(self.cfg, dataset.metainfo["classes"])
                self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)
            try:
                model = super().train()
            except (ValueError, IndexError, AssertionError):  # as NaN makes some heads fail
                self._read_losses()
                raise
            self.save_checkpoint(self.work_dir, work_dir.FINAL, save_optimizer=False)
            if validation and self.iter == self._first_iter:  # resumed with no step left to take
                validation.run()
            if (metric := miss_rate_metric(validation)) and metric.detections is not None:
                self.files.save_validation(metric)
        return model

    def how_to_go_on(self) -> str:
        """For the message of a training that stops."""
        if latest := self.files.latest_checkpoint():
            return f"{latest} is kept, and --resume goes on from it."
        return "The work dir has no checkpoint to resume."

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

    def build_logger(self, log_level: int | str = "INFO", **settings: Any) -> MMLogger:
        logger = super().build_logger(log_level, str(Path(self.work_dir, work_dir.LOG)))
        return logs.redirect(logger)

    def dump_config(self) -> None:
        """Put off until the data has been checked, so that a false start replaces nothing."""

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """Several processes wrap it later, once it is settled which weights learn."""
        precision = self.cfg.get("precision", "full")
        self.dtype = accelerate(model.to(get_device()), precision, sees_mosaics(self.cfg))
        if self.dtype == torch.float16 and self.optim_wrapper:  # its small gradients need scaling
            self.optim_wrapper.update(type="AmpOptimWrapper")
        return model if self.distributed else super().wrap_model(model_wrapper_cfg, model)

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
        if self._resume:  # mmengine would warn of a dataset that has only been moved
            checkpoint["meta"]["dataset_meta"] = self._dataset_meta()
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
        self._read_losses()
        weights = self.detector.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise diverged(self, "the weights", self.iter + 1, learning_rate(self))
        run = dict(epoch=self.epoch, iter=self.iter, seed=self.seed)
        run |= self._start | dict(dataset_meta=self._dataset_meta())
        run |= (meta or {}) | describe(self.cfg)
        checkpoint: dict[str, Any] = dict(meta=run, state_dict=weights)
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
            kept = self.message_hub.runtime_info.items()
            hub = {key: value for key, value in kept if key.startswith("best_")}  # for `save_best`
            checkpoint["message_hub"] = dict(log_scalars={}, runtime_info=hub, resumed_keys={})
        if save_optimizer and save_param_scheduler and self.param_schedulers:
            checkpoint["param_schedulers"] = [each.state_dict() for each in self.param_schedulers]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        self.files_in(out_dir).save(checkpoint, Path(out_dir, filename))

    def load_or_resume(self) -> None:
        """The last thing before the first step, so the data and the weights have proved good."""
        super().load_or_resume()
        self._name_labels()
        if self._first_iter is None:
            return
        self._first_iter = self.iter
        if optimizer := getattr(self.optim_wrapper, "optimizer", None):
            prepare_fused_step(optimizer)
        if not self._resume:
            require_ignoring(self.detector, self.train_dataloader.dataset)
        from_main(self._take_work_dir)
        precision = name_of(self.dtype)
        start = f"Resuming at {self.iter:,} of" if self._resume else "Running"
        batch = self.world_size * self._train_dataloader["batch_size"] if self.distributed else 0
        shared = f", with a batch of {batch} over {self.world_size} processes" if batch else ""
        log.info(f"{start} {self.max_iters:,} iterations on {get_device()} in {precision}{shared}.")

    def _prepare(self, resume_from: str | None) -> None:
        """Settle what is trained, on what, and what it is scored on."""
        self._skip_absent_validation()
        meta = read_checkpoint(resume_from)["meta"] if resume_from else {}
        fingerprint, left_out = from_main(lambda: self._examine_data(meta, resume_from))
        if left_out is None:
            log.warning("The training images are copies of validation images: there is no score.")
            self._val_loop = None
        elif any(left_out):
            datasets = pedestrian_datasets({"loader": self._train_dataloader}, "loader")
            for dataset, ids in zip(datasets, left_out, strict=True):
                dataset["without"] = [*dataset.get("without", ()), *ids]
        random = first_weights.random_parts(self.model, self.cfg)
        random = meta.get("unfrozen", []) if resume_from else random
        first_weights.unfreeze(self.model, random)
        self._start = dict(data_fingerprint=fingerprint, unfrozen=random)
        if self.distributed:
            # mmengine names the device by LOCAL_RANK, which is wrong on a CPU and under Slurm.
            wrapper = self.cfg.get("model_wrapper_cfg") or dict(
                device_ids=[torch.cuda.current_device()] if torch.cuda.is_available() else None,
                find_unused_parameters=self.cfg.get("find_unused_parameters", False),
            )
            self.model = super().wrap_model(wrapper, self.model)

    def _examine_data(
        self, meta: dict[str, Any], resume_from: str | None
    ) -> tuple[str, list[list[str]] | None]:
        training = splits.splits_of(self.cfg, "train_dataloader")
        fingerprint = splits.data_fingerprint(self.cfg, training)
        splits.require_same_data(meta, fingerprint, training, resume_from)
        scored = splits.splits_of(self.cfg, "val_dataloader") if self._val_loop else []
        return fingerprint, splits.hold_out(training, scored)

    def _read_losses(self) -> None:
        """Which stops the run if one of them was not finite."""
        for hook in self.hooks:
            if isinstance(hook, LossHook):
                hook.read(self)

    def _dataset_meta(self) -> Any:
        return getattr(self.train_dataloader.dataset, "metainfo", None)

    def _take_work_dir(self) -> None:
        folder = self.files.folder
        config = folder / work_dir.CONFIG
        # A user who has edited the saved config, and trains from it, keeps it as it is.
        is_given = Path(self.cfg.filename or "").resolve() == config.resolve()
        is_edited = is_given and not self.files.is_own(config)
        coming = [folder / work_dir.FINAL, folder / work_dir.RESULT]
        if metric := miss_rate_metric(self._val_loop):
            coming.append(folder / usual_file_name(metric.truth))
        for hook in self.hooks:
            coming += hook.in_the_way(self) if isinstance(hook, OwnCheckpointHook) else []
        self.files.check(coming if is_edited else [*coming, config])
        if self._overwrite:
            self.files.clear()
        if not is_edited:
            self.files.save_config(self._config_text(), self.iter)

    def _name_labels(self) -> None:
        """The model's labels need not be in the order of the scored split's categories."""
        meta, source = self._loaded_meta, self._load_from or "The model"
        if self._first_iter is not None:
            meta, source = dict(dataset_meta=self._dataset_meta()), "The training split"
        for loop in (self._val_loop, self._test_loop):
            metric = miss_rate_metric(loop) if isinstance(loop, BaseLoop) else None
            if metric and getattr(loop.dataloader.dataset, "all_classes", False):
                labels = labels_of(meta, self.cfg, metric.truth, source)
                metric.dataset_meta = metric.dataset_meta | labels

    def _config_text(self) -> str:
        """Less any resuming and the launcher, which a new run from this file must not inherit."""
        config = copy.deepcopy(self.cfg)
        for key in ("launcher", "experiment_name"):
            config.pop(key, None)
        if config.get("resume"):
            config.resume, config.load_from = False, None
        return config.pretty_text

    def _init_model_weights(self) -> None:
        if not self._resume:  # a resumed run needs no download
            with first_weights.pretrained_required(self.detector):
                super()._init_model_weights()

    def _skip_absent_validation(self) -> None:
        trained_on = [d["data_root"] for d in pedestrian_datasets(self.cfg, "train_dataloader")]
        for dataset in pedestrian_datasets(self.cfg, "val_dataloader"):
            root = dataset["data_root"]
            if dataset["split"] == "val" and root in trained_on and is_one_split(root):
                log.warning("%s: has no val split, so the model will not be scored.", root)
                self._val_loop = None

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Keep the log, turn a lack of room into one message, and leave no progress bar running."""
        if not any(isinstance(hook, CapHook) for hook in self.hooks):
            self.register_hook(CapHook())
            self.register_hook(DatasetOrderHook())
        try:
            with joined(self.cfg), logs.copied_to(self.logger):
                yield
        except OSError as error:
            cause = error.__cause__ if isinstance(error, WriteError) else error
            if not isinstance(cause, OSError) or cause.errno not in NO_ROOM:
                raise
            go_on = "" if self._first_iter is None else f" {self.how_to_go_on()}"
            place = error.filename or self.work_dir
            what = f"{place}: {error.strerror}." if cause is error else error
            raise TrainingError(f"{what} Free some space.{go_on}") from error
        except torch.cuda.OutOfMemoryError as error:
            raise TrainingError(
                "The GPU is out of memory. Free it, lower input_size, or put fewer images through "
                "at once: --cfg-options train_cfg.images_per_pass=1 in training, and "
                "val_dataloader.batch_size=1 or test_dataloader.batch_size=1 in scoring."
            ) from error
        finally:
            for hook in self.hooks:
                if isinstance(hook, ProgressHook):
                    hook.close()


def miss_rate_metric(loop: Any) -> MissRateMetric | None:
    """The `MissRateMetric` of a validation or test loop, if there is a loop and it has one."""
    metrics = loop.evaluator.metrics if loop else []
    return next((metric for metric in metrics if isinstance(metric, MissRateMetric)), None)
