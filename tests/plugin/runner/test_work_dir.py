"""`train` replaces only what it wrote, and one folder holds one run."""

import resource
import shutil
from contextlib import contextmanager

import pytest
import torch

from tests.builders import TINY, write
from widerperson.experiments import load_config
from widerperson.plugin.runner.runner import PedestrianRunner

ONE_STEP = {"train_cfg.max_iters": 1}
LONGER = {"train_cfg.max_iters": 5}


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained.folder, tmp_path / "run")


@pytest.fixture
def score(cli, scenes, run):
    return lambda weights: cli("test", TINY, weights, "--data-root", scenes, "--work-dir", run)


def names(folder, pattern):
    return sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))


def test_overwriting_leaves_the_users_checkpoints(train, run):
    shutil.copy(run / "iter_4.pth", run / "epoch_12.pth")
    write(run / "iter_9.pth", "mine")
    write(run / "last_checkpoint", "mine")
    assert train("--overwrite", options=ONE_STEP).code == 0
    assert names(run, "*.pth") == ["epoch_12.pth", "final.pth", "iter_1.pth", "iter_9.pth"]
    assert (run / "last_checkpoint").read_text() == "mine"
    assert "Resuming at 1 of" in train("--resume", options=ONE_STEP).err


@pytest.mark.parametrize("name", ["final.pth", "result.json", "resolved_config.py", "iter_1.pth"])
def test_a_users_file_in_the_way_stops_the_run_before_anything_is_deleted(train, run, name):
    write(run / name, "mine")
    assert f"{name}: `train` did not write this" in train("--overwrite", options=ONE_STEP).err
    assert ((run / name).read_text(), (run / "iter_4.pth").exists()) == ("mine", True)


def test_resuming_deletes_no_file_that_the_checkpoint_names(train, trained, tmp_path):
    theirs = write(tmp_path / "elsewhere" / "best.pth", "theirs")
    saved = torch.load(trained.folder / "iter_2.pth")
    saved["message_hub"]["runtime_info"]["best_ckpt"] = str(theirs)
    torch.save(saved, tmp_path / "saved.pth")
    best = {"save_best": "easy/mr_percent", "rule": "less"}
    options = {f"default_hooks.checkpoint.{key}": value for key, value in best.items()}
    assert train("--resume", tmp_path / "saved.pth", options=options).code == 0
    assert theirs.exists()
    assert names(tmp_path / "run", "best*") == ["best_easy_mr_percent_iter_4.pth"]


def test_a_second_run_in_the_folder_is_refused_while_the_first_works(train, monkeypatch):
    second, start = [], PedestrianRunner.load_or_resume

    def start_with_company(runner):
        monkeypatch.undo()
        start(runner)
        second.append(train("--overwrite"))

    monkeypatch.setattr(PedestrianRunner, "load_or_resume", start_with_company)
    assert train(options=ONE_STEP).code == 0
    assert (second[0].code, "another `train` is working" in second[0].err) == (1, True)


@pytest.mark.parametrize(("flag", "options"), [("--overwrite", ONE_STEP), ("--resume", LONGER)])
def test_the_tests_of_a_replaced_model_are_set_aside(train, score, run, tmp_path, flag, options):
    torch.save(torch.load(run / "final.pth")["state_dict"], tmp_path / "other.pth")
    assert (score(run / "final.pth").code, score(tmp_path / "other.pth").code) == (0, 0)
    write(run / "test_val" / "notes.txt", "mine")
    assert train(flag, options=options).code == 0
    assert names(run, "**/*.zip") == [
        "replaced/test_val/submission.zip",
        "submission.zip",
        "test_val_2/submission.zip",
    ]
    assert names(run, "test_val/*") == ["test_val/notes.txt"]


def test_resuming_with_other_settings_keeps_the_earlier_ones(train, run):
    assert train("--resume", options=LONGER).code == 0
    files = ("resolved_config_until_4.py", "resolved_config.py")
    assert [load_config(run / name).train_cfg.max_iters for name in files] == [4, 5]


def test_a_saved_config_that_was_edited_is_resumed_from_and_left_alone(train, run):
    config = run / "resolved_config.py"
    write(config, edited := config.read_text() + "# mine\n")
    assert train("--resume", config=config, options=LONGER).code == 0
    assert config.read_text() == edited


@pytest.mark.parametrize("change", ["Annotations/train_0000.jpg.txt", "Images/train_0000.jpg"])
def test_resuming_takes_the_same_data_anywhere_and_no_other(train, run, scenes, tmp_path, change):
    moved = shutil.copytree(scenes, tmp_path / "moved")
    done = train("--resume", data_root=moved)
    assert (done.code, "metainfo" in done.err) == (0, False)
    before = {name: (run / name).read_bytes() for name in ("resolved_config.py", "result.json")}
    shutil.copy(moved / change.replace("0000", "0001"), moved / change)
    assert "trained on other images or annotations" in train("--resume", data_root=moved).err
    assert before == {name: (run / name).read_bytes() for name in before}


@contextmanager
def files_limited_to(size_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", ["iter_5.pth", "run.log"])
def test_a_full_disk_is_one_message_and_costs_no_checkpoint(train, run, name):
    with files_limited_to(2**20 if name.endswith("pth") else (run / name).stat().st_size):
        done = train("--resume", options=LONGER)
    assert (done.code, "Traceback" in done.err) == (1, False)
    last = done.err.splitlines()[-1]
    assert (last.startswith(f"Error: {run / name}: "), "File too large" in last) == (True, True)
    assert names(run, "*.pth*") == ["final.pth", "iter_2.pth", "iter_4.pth"]
    assert train("--resume", options=LONGER).code == 0
