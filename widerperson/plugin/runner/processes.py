"""Running as one of several processes, started by `torchrun` or Slurm."""

import atexit
import gc
import logging
import math
import os
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
from mmengine.config import Config
from mmengine.dist import (
    broadcast_object_list,
    get_world_size,
    init_dist,
    is_distributed,
    is_main_process,
)

from widerperson.errors import InputError, SetupError, WiderPersonError

log = logging.getLogger(__name__)

T = TypeVar("T")

# Others wait while the main process hashes a dataset, or waits for a run that is being done.
_PATIENCE = timedelta(hours=2)


def join(config: Config) -> None:
    """Join the job's other processes, if the environment has any and the launcher is not `none`.

    mmengine's own launchers must be named, and fail without a GPU. This leaves it only `mpi`.
    """
    launcher, settings = config.get("launcher"), config.get("env_cfg", {}).get("dist_cfg", {})
    if launcher == "mpi" and not is_distributed():
        init_dist(launcher, **settings)
    if not is_distributed() and launcher != "none":
        # A shell that `srun --pty` opens is one task of a step whose others do not run this.
        is_step = (
            int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1
            and "SLURM_PTY_PORT" not in os.environ
        )
        if is_step and "RANK" not in os.environ:
            os.environ.update(_slurm_as_torchrun())
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ:
            _start(settings)
    config.launcher = "pytorch" if is_distributed() else "none"


def with_own_share(loader: Any) -> Any:
    """A training loader's settings for this process.

    A config's batch is that of all processes together, so its schedule keeps its meaning.
    """
    if not isinstance(loader, dict):  # it is built already
        return loader
    if (total := loader.get("batch_size", 1)) % (processes := get_world_size()):
        larger = processes * math.ceil(total / processes)
        raise InputError(
            f"A batch of {total} cannot be shared among {processes} processes. Use fewer, or "
            f"depart from the config with --cfg-options train_dataloader.batch_size={larger} "
            "auto_scale_lr.enable=True and a shorter schedule."
        )
    return {**loader, "batch_size": total // processes}


def from_main(decide: Callable[[], T]) -> T:
    """Let the main process alone look at files or change them, and give everyone its answer."""
    if not is_distributed():
        return decide()
    outcome: list[T | Exception | None] = [None]
    if is_main_process():
        try:
            outcome[0] = decide()
        except (WiderPersonError, OSError) as error:
            outcome[0] = error
    broadcast_object_list(outcome)
    if isinstance(outcome[0], WiderPersonError | OSError):
        raise outcome[0]
    return cast(T, outcome[0])


def _start(settings: dict[str, str]) -> None:
    if on_gpu := torch.cuda.is_available():
        gpus = torch.cuda.device_count()
        # Slurm may show each task only its own GPU, which is then number 0. torchrun never does.
        alone = gpus == 1 and "LOCAL_WORLD_SIZE" not in os.environ
        if (own := 0 if alone else int(os.environ.get("LOCAL_RANK", 0))) >= gpus:
            raise SetupError(f"This machine has more processes than GPUs, of which it has {gpus}.")
        torch.cuda.set_device(own)
    if os.environ["RANK"] == "0":
        log.info("Waiting for all %s processes to start.", os.environ["WORLD_SIZE"])
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS"):  # as mmengine would, with a warning each
        os.environ.setdefault(name, "1")
    backend = settings.get("backend", "nccl") if on_gpu else "gloo"
    torch.distributed.init_process_group(backend, timeout=_PATIENCE)
    atexit.register(_leave)
    if not is_main_process():
        logging.getLogger("widerperson").setLevel(logging.ERROR)


def _leave() -> None:
    """End the group's threads. One that still frees a tensor while Python exits aborts the process.

    They end only when nothing holds the group any more, as a finished run's garbage does.
    """
    gc.collect()
    if is_distributed():
        torch.distributed.destroy_process_group()


def _slurm_as_torchrun() -> dict[str, str]:
    slurm = {name.removeprefix("SLURM_"): value for name, value in os.environ.items()}
    place = dict(
        RANK=slurm["PROCID"], LOCAL_RANK=slurm["LOCALID"], WORLD_SIZE=slurm["STEP_NUM_TASKS"]
    )
    if "MASTER_ADDR" not in os.environ:
        place["MASTER_ADDR"] = _first_host(slurm.get("STEP_NODELIST", ""))
    # By the job and the step, so that two on one machine do not meet.
    port = 20_000 + (16 * int(slurm["JOB_ID"]) + int(slurm.get("STEP_ID", 0))) % 10_000
    return place | {"MASTER_PORT": os.environ.get("MASTER_PORT", str(port))}


def _first_host(node_list: str) -> str:
    """Of one of Slurm's lists. `scontrol` could tell, but containers do not have it.

    >>> _first_host("gpu[07-09,12],login1"), _first_host("rack[2,4]-n[01-16]"), _first_host("a,b")
    ('gpu07', 'rack2-n01', 'a')
    """
    if not node_list:
        raise SetupError("Slurm names no nodes. Set MASTER_ADDR to the first task's machine.")
    return re.sub(r"\[(\d+)[^]]*]", r"\1", node_list).split(",")[0]
