"""mmengine's runner, for a config that is not resolved yet and a work dir that must lose nothing.

Configs select it with `runner_type`. What changes how a model learns is in the hooks and wrappers
that a resolved config names, which mmengine's own runner gets too.
"""

import copy
import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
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
from widerperson.errors import InputError, TrainingError
from widerperson.files import StrPath
from widerperson.plugin.datasets.metric import miss_rate_metrics
from widerperson.plugin.datasets.split import reading_once
from widerperson.plugin.runner import first_weights, logs, work_dir
from widerperson.plugin.runner.checkpoints import Checkpoint, load_weights
from widerperson.plugin.runner.config import blamed_on, input_size_of
from widerperson.plugin.runner.hooks import ProgressHook, unwrapped
from widerperson.plugin.runner.losses import LossHook
from widerperson.plugin.runner.precision import autocast_dtype, name_of
from widerperson.plugin.runner.processes import from_main, join, with_own_share
from widerperson.plugin.runner.resolving import resolve
from widerperson.plugin.upstream.checkpoint_hook import OwnCheckpointHook
from widerperson.plugin.upstream.resume import schedule_replayed

log = logging.getLogger(__name__)


@RUNNERS.register_module()
class PedestrianRunner(Runner):
    _resume: bool
    _load_from: Any
    _train_dataloader: Any
    model: nn.Module
    optim_wrapper: Any

    is_quiet = False  # if so, the console gets only mmengine's warnings
    _overwrite = False

    @classmethod
    def from_cfg(cls, cfg: Config) -> "PedestrianRunner":
        join(cfg := copy.deepcopy(cfg))
        cfg = resolve(cfg)
        # mmengine shares loggers and message hubs between runs of one name begun in one second.
        cfg.experiment_name = f"{Path(cfg.filename or 'run').stem}_{uuid.uuid4().hex[:6]}"
        with blamed_on(cfg.filename):
            return super().from_cfg(cfg)

    @cached_property
    def files(self) -> work_dir.WorkDir:
        return work_dir.WorkDir(self.work_dir)

    def files_in(self, folder: StrPath) -> work_dir.WorkDir:
        return self.files if Path(folder) == self.files.folder else work_dir.WorkDir(folder)

    def train(self, resume: bool | StrPath = False, overwrite: bool = False) -> nn.Module:
        """Train, and leave `final.pth` and the validation split's detections and `result.json`.

        `resume` is a checkpoint, or True for the work dir's latest. It defaults to the config's.
        """
        self._overwrite = overwrite
        if self._resume:  # mmengine's way to say it
            resume, self._load_from = resume or self._load_from or True, None
        with self._reporting(), reading_once(), ExitStack() as held:
            from_main(lambda: held.enter_context(self.files.locked()))
            resume_from = from_main(lambda: self.files.claim(resume, overwrite, self._load_from))
            if resume_from:
                self._load_from = Checkpoint(resume_from)
            elif resume is True:
                log.warning("%s: has no checkpoint, so training starts afresh.", self.work_dir)
            self._resume = bool(resume_from)
            with blamed_on(self.cfg.filename):
                self._unfreeze()
                _, validation = self.train_loop, self.val_loop  # building them checks the data
                self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)
            model = self._take_steps()
            if validation and self.iter == self._first_iter:  # resumed with no step left to take
                validation.run()
            self.save_checkpoint(self.work_dir, work_dir.FINAL, save_optimizer=False)
            name, size = (
                self.files.folder.resolve().name,
                input_size_of(self.cfg.get("val_dataloader")),
            )
            for metric in miss_rate_metrics(validation):
                metric.result = metric.result and replace(
                    metric.result, model=name, input_size=size
                )
                if metric.detections is not None:  # in the main process
                    self.files.save_validation(metric)
        return model

    def call_hook(self, fn_name: str, **arguments: Any) -> None:
        super().call_hook(fn_name, **arguments)
        if fn_name == "before_train":  # the data, the weights and the model have proved good
            from_main(self._take_work_dir)
            self._first_iter = self.iter
            dtype = autocast_dtype(self.cfg.precision, torch.device(get_device()))
            start = f"Resuming at {self.iter:,} of" if self._resume else "Running"
            batch = self.cfg.train_dataloader.get("batch_size", 1)
            shared = f", with a batch of {batch} over {self.world_size} processes"
            log.info(
                f"{start} {self.max_iters:,} iterations on {get_device()} in {name_of(dtype)}"
                f"{shared if self.distributed else ''}."
            )
            first_weights.report_frozen_backbone(unwrapped(self), self.cfg)

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        if isinstance(hook, dict) and str(hook.get("type")).split(".")[-1] == "CheckpointHook":
            hook = {**hook, "type": OwnCheckpointHook}
        super().register_hook(hook, priority)

    def build_train_loop(self, loop: Any) -> Any:
        if isinstance(loop, dict) and loop.get("type") != "PedestrianTrainLoop":  # which does it
            self._train_dataloader = with_own_share(self._train_dataloader)
        return super().build_train_loop(loop)

    def build_logger(self, log_level: int | str = "INFO", **settings: Any) -> MMLogger:
        logger = super().build_logger(log_level, str(Path(self.work_dir, work_dir.LOG)))
        return logs.redirect(logger) if self.is_quiet else logger

    def build_visualizer(self, visualizer: Any = None) -> Any:
        """Under the config's name, a second run in one process would get the first one's."""
        named = {**(visualizer or dict(type="Visualizer")), "name": self.experiment_name}
        return super().build_visualizer(named if visualizer else None)

    def dump_config(self) -> None:
        """Put off until the data has been checked, so that a false start replaces nothing."""

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """Several processes wrap it later, once it is settled which weights learn."""
        return model.to(get_device()) if self.distributed else super().wrap_model(None, model)

    def resume(self, filename: str, **settings: Any) -> None:
        schedulers = self.param_schedulers
        replay = isinstance(schedulers, list) and not any(each.by_epoch for each in schedulers)
        with schedule_replayed(self) if replay else nullcontext():
            super().resume(filename, resume_param_scheduler=not replay)

    def load_checkpoint(self, filename: Any, *args: Any, **settings: Any) -> dict[str, Any]:
        checkpoint = Checkpoint.of(filename).content
        if self._resume and "optimizer" not in checkpoint:
            raise InputError(
                f"{filename}: has no optimiser state to resume from. Use an iter_*.pth, or start "
                "a new run from these weights with --cfg-options load_from=FILE."
            )
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        fine_tuning = isinstance(self._train_loop, BaseLoop) and not self._resume
        model, weights = unwrapped(self), checkpoint["state_dict"]
        own = fine_tuning and self.cfg.model.get("architecture")  # a detector of transformers'
        if own and own == checkpoint["meta"].get("model", {}).get("architecture"):
            weights = model.with_all_queries(weights)
        load_weights(model, weights, filename, strict=not fine_tuning)
        self._has_loaded, self._load_from = True, str(filename)  # which lets go of its tensors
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
        """In one piece, and never over a file of the user's."""
        run = dict(epoch=self.epoch, iter=self.iter, seed=self.seed, unfrozen=self._unfrozen)
        run["dataset_meta"] = getattr(self.train_dataloader.dataset, "metainfo", None)
        checkpoint = dict(meta=run | (meta or {}), state_dict=unwrapped(self).state_dict())
        if save_optimizer:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
        if save_optimizer and save_param_scheduler and self.param_schedulers:
            checkpoint["param_schedulers"] = [each.state_dict() for each in self.param_schedulers]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        self.files_in(out_dir).save(checkpoint, Path(out_dir, filename))

    def _unfreeze(self) -> None:
        if self._resume:
            self._unfrozen = self._load_from.content["meta"].get("unfrozen", [])
        else:
            self._unfrozen = first_weights.random_parts(self.model, self.cfg)
        first_weights.unfreeze(self.model, self._unfrozen)
        first_weights.drop_zero_rates(self.model, self._unfrozen, self.optim_wrapper)

    def _init_model_weights(self) -> None:
        if self.distributed:
            # mmengine names the device by LOCAL_RANK, which is wrong on a CPU and under Slurm.
            wrapper = self.cfg.get("model_wrapper_cfg") or dict(
                device_ids=[torch.cuda.current_device()] if torch.cuda.is_available() else None,
                find_unused_parameters=self.cfg.get("find_unused_parameters", False),
            )
            self.model = super().wrap_model(wrapper, self.model)
        if not self._resume:  # a resumed run needs no download
            with first_weights.pretrained_required(unwrapped(self)):
                super()._init_model_weights()

    def _take_steps(self) -> nn.Module:
        try:
            return super().train()
        except (ValueError, IndexError, AssertionError):  # as NaN makes some heads fail
            for hook in self.hooks:
                if isinstance(hook, LossHook):
                    hook.read(self)  # which names a loss that was not finite
            raise

    def _take_work_dir(self) -> None:
        folder = self.files.folder
        config = folder / work_dir.CONFIG
        # A user who has edited the saved config, and trains from it, keeps it as it is.
        is_given = Path(self.cfg.filename or "").resolve() == config.resolve()
        is_edited = is_given and not self.files.is_own(config)
        if self._resume:
            self.files.adopt_run(Path(self._load_from))
        coming = [folder / work_dir.FINAL, folder / work_dir.RESULT]
        for metric in miss_rate_metrics(self.val_loop):
            coming += self.files.validation_files(metric)
        for hook in self.hooks:
            coming += hook.in_the_way(self) if isinstance(hook, OwnCheckpointHook) else []
        self.files.check(coming if is_edited else [*coming, config])
        if self._overwrite:
            self.files.clear()
        if not is_edited:
            self.files.save_config(self._config_text(), self.iter)

    def _config_text(self) -> str:
        """Less any resuming and the launcher, which a new run from this file must not inherit."""
        config = copy.deepcopy(self.cfg)
        for key in ("launcher", "experiment_name"):
            config.pop(key, None)
        if config.get("resume"):
            config.resume, config.load_from = False, None
        return config.pretty_text

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Keep the log, say how to go on after a failure, and leave no progress bar running."""
        try:
            with logs.copied_to(self.logger):
                yield
        except TrainingError as error:
            raise TrainingError(f"{error} {self._how_to_go_on()}") from error
        except OSError as error:
            cause = error.__cause__ if isinstance(error, WriteError) else error
            if not isinstance(cause, OSError) or cause.errno not in NO_ROOM:
                raise
            place = error.filename or self.work_dir
            what = f"{place}: {error.strerror}." if cause is error else error
            raise TrainingError(f"{what} Free some space. {self._how_to_go_on()}") from error
        except torch.cuda.OutOfMemoryError as error:
            raise TrainingError(
                "The GPU is out of memory. Free it, lower input_size, or put fewer images through "
                "at once with --cfg-options train_cfg.images_per_pass=1."
            ) from error
        finally:
            for hook in self.hooks:
                if isinstance(hook, ProgressHook):
                    hook.close()

    def _how_to_go_on(self) -> str:
        if latest := self.files.latest_checkpoint():
            return f"{latest} is kept, and --resume goes on from it."
        return "The work dir has no checkpoint to resume."
