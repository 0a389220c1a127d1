"""Running as one of several processes, started by `torchrun` or Slurm."""

import atexit
import logging
import math
import os
import subprocess
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar, cast

import torch
from mmengine.config import Config
from mmengine.dist import (
    broadcast,
    broadcast_object_list,
    get_world_size,
    is_distributed,
    is_main_process,
)
from mmengine.hooks import Hook
from mmengine.runner import Runner

from widerperson.errors import InputError, SetupError, WiderPersonError

T = TypeVar("T")

# Others wait while the main process hashes a dataset, or waits for a run that is being done.
_PATIENCE = timedelta(hours=2)


def join(config: Config | None = None) -> None:
    """Join the job's other processes, if the environment says that there are any.

    mmengine's own launchers must be named, and fail without a GPU. This leaves it only `mpi`.
    """
    launcher = config.get("launcher", "none") if config else "none"
    if not is_distributed() and launcher != "mpi":
        if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            os.environ.update(_slurm_as_torchrun())
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ:
            _start(config.get("env_cfg", {}).get("dist_cfg", {}) if config else {})
    if config and launcher != "mpi":
        config.launcher = "pytorch" if is_distributed() else "none"


def batch_per_process(total: int) -> int:
    """A config's batch is that of all processes together, so its schedule keeps its meaning."""
    if total % (processes := get_world_size()):
        larger = processes * math.ceil(total / processes)
        raise InputError(
            f"A batch of {total} cannot be shared among {processes} processes. Use fewer, or "
            f"depart from the config with --cfg-options train_dataloader.batch_size={larger} "
            "auto_scale_lr.enable=True and a shorter schedule."
        )
    return total // processes


def from_main(decide: Callable[[], T]) -> T:
    """Let the main process alone look at files or change them, and give everyone its answer."""
    if not is_distributed():
        return decide()
    outcome: list[T | WiderPersonError | None] = [None]
    if is_main_process():
        try:
            outcome[0] = decide()
        except WiderPersonError as error:
            outcome[0] = error
    broadcast_object_list(outcome)
    if isinstance(outcome[0], WiderPersonError):
        raise outcome[0]
    return cast(T, outcome[0])


class SameModelHook(Hook):
    """Batch norms drift apart in training. All must validate the main process's, which is saved."""

    def before_val(self, runner: Runner) -> None:
        for buffer in runner.model.buffers():
            broadcast(buffer)


def _start(settings: dict[str, str]) -> None:
    if on_gpu := torch.cuda.is_available():
        # Slurm may show each task only its own GPU, which is then number 0.
        own = int(os.environ.get("LOCAL_RANK", 0)) if torch.cuda.device_count() > 1 else 0
        if own >= torch.cuda.device_count():
            raise SetupError(
                f"There are more processes than {torch.cuda.device_count()} GPUs here."
            )
        torch.cuda.set_device(own)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):  # as mmengine would, with a warning each
        os.environ.setdefault(name, "1")
    backend = settings.get("backend", "nccl") if on_gpu else "gloo"
    torch.distributed.init_process_group(backend, timeout=_PATIENCE)
    atexit.register(torch.distributed.destroy_process_group)
    if not is_main_process():
        logging.getLogger("widerperson").setLevel(logging.ERROR)


def _slurm_as_torchrun() -> dict[str, str]:
    slurm = {name.removeprefix("SLURM_"): value for name, value in os.environ.items()}
    place = dict(
        RANK=slurm["PROCID"], LOCAL_RANK=slurm["LOCALID"], WORLD_SIZE=slurm["STEP_NUM_TASKS"]
    )
    if "MASTER_ADDR" not in os.environ:
        command = ["scontrol", "show", "hostnames", slurm["STEP_NODELIST"]]
        place["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    # By the job and the step, so that two on one machine do not meet.
    port = 20_000 + (16 * int(slurm["JOB_ID"]) + int(slurm.get("STEP_ID", 0))) % 10_000
    return place | {"MASTER_PORT": os.environ.get("MASTER_PORT", str(port))}
