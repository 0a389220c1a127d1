"""Two processes on the CPU, talking over loopback."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from mmengine.config import Config
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.builders import QUICK, TINY, as_options, python
from widerperson import InputError, SetupError, read_detections
from widerperson.experiments import load_config, train
from widerperson.plugin.runner import processes

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1"}  # their number changes the last digits


# The command, which names the threads that it still has when Python is about to exit.
WATCHED = """
import atexit, pathlib, sys
from widerperson.cli import main

threads = pathlib.Path("/proc/self/task")
atexit.register(lambda: sys.stderr.writelines(t.read_text() for t in threads.glob("*/comm")))
main()
"""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def torchrun(*arguments):
    launch = ("--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port())
    command = ("--no-python", sys.executable, "-c", WATCHED, *arguments)
    done = python("-m", "torch.distributed.run", *launch, *command, env=ONE_THREAD)
    assert done.returncode == 0, done.stderr
    assert "gloo_runloop" not in done.stderr  # such a thread now and then aborts its process
    return done


@pytest.fixture(scope="module")
def together(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    options = as_options(QUICK | {"default_hooks.logger.interval": 1})
    return folder, torchrun("train", TINY, "--data-root", scenes, "--work-dir", folder, *options)


def test_two_processes_share_the_batch_and_speak_once(together):
    folder, done = together
    assert (done.stderr.count("Training on 6 images"), done.stdout.count("protocol")) == (1, 1)
    assert "a batch of 2 over 2 processes" in done.stderr
    assert load_config(folder / "resolved_config.py").train_dataloader.batch_size == 2
    assert torch.load(folder / "final.pth")["meta"]["iter"] == 4


def test_one_process_two_and_two_under_slurm_score_three_images_alike(together, scenes, tmp_path):
    folder, _ = together
    command = [sys.executable, "-c", WATCHED, "test", TINY, folder / "final.pth", "--json"]
    command += ["--data-root", scenes, "--work-dir", tmp_path]
    alone = subprocess.check_output(command, env=ONE_THREAD)
    job = dict(SLURM_STEP_NUM_TASKS="2", SLURM_JOB_ID="7", SLURM_STEP_NODELIST="127.0.0.[1-2]")
    job |= ONE_THREAD | dict(MASTER_PORT=str(free_port()))
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    tasks = [
        subprocess.Popen(command, env=job | dict(SLURM_PROCID=n, SLURM_LOCALID=n), **pipes)
        for n in "01"
    ]
    outputs, errors = zip(*(task.communicate(timeout=300) for task in tasks), strict=True)
    assert outputs == (alone, b"")
    assert b"gloo_runloop" not in b"".join(errors)
    assert json.loads(alone) == json.loads((folder / "result.json").read_text())
    first, second = (read_detections(f).by_image() for f in tmp_path.glob("*/submission.zip"))
    assert len(first) == 3
    assert {k: v.tolist() for k, v in first.items()} == {k: v.tolist() for k, v in second.items()}


def test_reproduce_runs_in_two_processes(scenes, tmp_path):
    places = ("--data-root", f"widerperson={scenes}", "--work-dir", tmp_path)
    done = torchrun("reproduce", "riders", "--base", TINY, "--shorten", 0.005, *places, "--json")
    assert json.loads(done.stdout)["plans"]["riders"] == json.loads(
        (tmp_path / "riders.json").read_text()
    )
    assert done.stderr.count("Job ") == 4


def test_a_batch_that_cannot_be_shared_is_refused(monkeypatch):
    monkeypatch.setattr(processes, "get_world_size", lambda: 8)
    assert processes.with_own_share(dict(batch_size=16)) == dict(batch_size=2)
    with pytest.raises(InputError, match="batch_size=8 auto_scale_lr"):
        processes.with_own_share(dict(batch_size=2))


@pytest.mark.parametrize(("launcher", "shell"), [("none", {}), (None, {"SLURM_PTY_PORT": "1"})])
def test_one_task_of_slurm_can_run_alone(monkeypatch, launcher, shell):
    monkeypatch.setattr(os, "environ", {"SLURM_STEP_NUM_TASKS": "4", **shell})
    processes.join(config := Config(dict(launcher=launcher)))
    assert config.launcher == "none"


def test_a_job_has_one_process_group(monkeypatch):
    """A second one on the CPU would bind to the host name's address, which is often loopback."""
    groups = []
    monkeypatch.setattr(os, "environ", dict(RANK="0", WORLD_SIZE="2"))
    monkeypatch.setattr(processes.atexit, "register", bool)
    for name in ("init_process_group", "new_group"):
        monkeypatch.setattr(torch.distributed, name, lambda *_, n=name, **__: groups.append(n))
    processes.join(Config())
    assert groups == ["init_process_group"]


def test_a_second_process_on_the_only_gpu_is_refused(monkeypatch):
    place = dict(RANK="1", LOCAL_RANK="1", WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    monkeypatch.setattr(os, "environ", place)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(SetupError, match="more processes than GPUs"):
        processes.join(Config())


def test_tensorboard_gets_the_loss_and_the_miss_rate(scenes, tmp_path):
    options = QUICK | {"visualizer.vis_backends": [dict(type="TensorboardVisBackend")]}
    train(TINY, data_root=scenes, work_dir=tmp_path, options=options)
    [events] = tmp_path.rglob("events.out.tfevents.*")
    assert {"loss", "hard/mr_percent"} <= set(
        EventAccumulator(str(events)).Reload().Tags()["scalars"]
    )
