import json
import re
import shutil
import subprocess
import sys
import time

import cv2
import numpy as np
import PIL.Image
import pytest
import torch

from tests.builders import QUICK, ROOT, TINY, as_options, box, coco, figures, photo, write
from widerperson import InputError
from widerperson.data.images import read_rgb
from widerperson.experiments import Detector, demo, load_config, propose
from widerperson.experiments.light.runner import StudyRunner
from widerperson.plugin.datasets import split


def test_a_run_leaves_its_model_config_log_and_result(trained, scenes):
    saved = torch.load(trained.folder / "final.pth", weights_only=True)
    assert (saved["meta"]["format_version"], saved["meta"]["iter"]) == (1, 4)
    assert load_config(trained.folder / "resolved_config.py").data_root == str(scenes)
    assert "easy/mr_percent" in (trained.folder / "run.log").read_text()
    assert json.loads((trained.folder / "result.json").read_text()) == trained.result.to_dict()


def test_the_console_gets_a_few_lines_and_a_table(train, scenes):
    done = train()
    assert done.out.startswith(f"run at 256x192 on {scenes.name} val: widerperson protocol, 3 im")
    assert "rider: ignored" in done.err
    assert len(done.err.splitlines()) < 20
    assert [line for line in done.err.splitlines() if "Warning" in line and "cap" not in line] == []


def test_a_finished_run_is_replaced_only_when_asked(train, trained, tmp_path):
    shutil.copytree(trained.folder, tmp_path / "run")
    final = tmp_path / "run" / "final.pth"
    before = final.read_bytes()
    assert "--overwrite" in train().err
    assert train("--overwrite", data_root=tmp_path / "nowhere").code == 1
    assert final.read_bytes() == before
    assert train("--overwrite", options={"train_cfg.max_iters": 1}).code == 0
    assert sorted(path.name for path in final.parent.glob("*.pth")) == ["final.pth", "iter_1.pth"]


def test_another_runs_checkpoint_is_not_resumed_into_a_used_folder(train, trained, tmp_path):
    write(tmp_path / "run" / "final.pth", "mine")
    assert "already holds a run" in train("--resume", trained.folder / "iter_2.pth").err


def test_overwriting_never_deletes_the_weights_to_start_from(train, trained, tmp_path):
    shutil.copytree(trained.folder, tmp_path / "run")
    done = train("--overwrite", options={"load_from": tmp_path / "run" / "final.pth"})
    assert "would delete it" in done.err


def test_the_config_of_a_resumed_run_starts_a_new_one(train, trained, tmp_path):
    train(options={"resume": True, "load_from": trained.folder / "iter_4.pth"})
    saved = load_config(tmp_path / "run" / "resolved_config.py")
    assert (saved.resume, saved.load_from) == (False, None)


def test_input_size_reaches_every_pipeline(train, tmp_path):
    train(options={"input_size": 96})
    saved = load_config(tmp_path / "run" / "resolved_config.py")
    assert saved.train_dataloader.dataset.pipeline[2].scale == (96, 96)
    assert saved.val_dataloader.dataset.pipeline[1].scale == (96, 96)
    assert saved.test_dataloader.dataset.pipeline[1].scale == (96, 96)


def test_a_run_killed_during_its_last_validation_is_scored_on_resuming(train, trained, tmp_path):
    (tmp_path / "run").mkdir()
    shutil.copy(trained.folder / "iter_4.pth", tmp_path / "run")
    assert train("--resume").code == 0
    assert figures(json.loads((tmp_path / "run/result.json").read_text())) == figures(
        trained.result
    )


def test_a_killed_run_resumes(train, scenes, tmp_path):
    places = ["--data-root", scenes, "--work-dir", tmp_path / "run"]
    endless = as_options(QUICK | {"train_cfg.max_iters": 10_000})
    command = [sys.executable, ROOT / "tools/train.py", TINY, *places, *endless]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("run/iter_*.pth")):
            time.sleep(0.01)
        process.kill()
    reached = max(int(path.stem[5:]) for path in tmp_path.glob("run/iter_*.pth"))
    done = train("--resume", options={"train_cfg.max_iters": reached + 2})
    assert f"Resuming at {reached} of" in done.err
    assert torch.load(tmp_path / "run" / "final.pth")["meta"]["iter"] == reached + 2


def test_fine_tuning_starts_from_load_from_even_with_resume(train, trained, tmp_path):
    options = {"load_from": trained.folder / "final.pth", "optim_wrapper.optimizer.lr": 0}
    assert train("--resume", options=options).code == 0
    start, end = (torch.load(folder / "final.pth") for folder in (trained.folder, tmp_path / "run"))
    name = "rpn_head.rpn_cls.weight"
    assert torch.equal(start["state_dict"][name], end["state_dict"][name])


def test_a_nan_loss_stops_the_run_and_saves_nothing_broken(train, tmp_path):
    done = train(options={"optim_wrapper.optimizer.lr": 1e30})
    assert done.code == 1
    assert "diverged at iteration 2" in done.err
    assert "train_000" in done.err
    assert "has no checkpoint to resume" in done.err
    assert not list(tmp_path.glob("run/*.pth"))


def test_a_damaged_validation_image_is_found_before_the_first_step(train, scenes, tmp_path):
    shutil.copytree(scenes, tmp_path / "data")
    write(tmp_path / "data" / "Images" / "val_0002.jpg", "junk")
    done = train(data_root=tmp_path / "data")
    assert "val_0002.jpg: cannot be read" in done.err
    assert "Running" not in done.err


def test_data_with_no_people_fails_before_training(train, tmp_path):
    coco(tmp_path / "train.json", [box(1, 2, 3, 40)], 1, ("car", "person"), (64, 48))
    assert "no annotated people" in train(data_root=tmp_path).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.roi_head.bbox_head.num_classes": 80}, "80 classes"),
        ({"trian_cfg.max_iters": 1}, "Is it train_cfg?"),
        ({"train_cfg.max_iter": 1}, "max_iter"),
        ({"model.backbone.type": "Nothing"}, "Nothing is not in the"),
        ({"train_dataloader.dataset.also_train_on": "skier"}, "the classes are pedestrian"),
        ({"resize.scale": 1}, "no setting 'resize'"),
        ({"input_size": "large"}, "expected pixels"),
        ({"precision": "half"}, "expected one of"),
        ({"load_from": "absent.pth"}, "no such checkpoint"),
    ],
)
def test_a_wrong_setting_is_one_message(train, options, message):
    done = train(options=options)
    assert done.code == 1
    assert message in done.err.splitlines()[-1]


def test_a_wrong_config_is_one_message(train, cli, tmp_path):
    assert "widerperson/frcnn_vgg16" in train(config="frcnn").err
    assert "SyntaxError" in train(config=write(tmp_path / "mine.py", "model = (")).err
    assert "--data-root" in cli("train", TINY, "--work-dir", tmp_path).err
    assert "KEY=VALUE" in train("--cfg-options", "lr").err


def test_data_root_replaces_the_one_in_a_saved_config(train, trained, tmp_path):
    done = train(config=trained.folder / "resolved_config.py", data_root=tmp_path / "elsewhere")
    assert "elsewhere: no such file or folder" in done.err


def test_mmdets_flags_are_accepted(train, trained):
    flags = ["--auto-scale-lr", "--launcher", "none", "--local_rank", "0"]
    done = train(*flags, "--resume", trained.folder / "iter_2.pth")
    assert "Resuming at 2 of 4" in done.err
    assert done.code == 0


def test_an_option_or_a_setting_that_is_given_twice_is_refused(train, cli, scenes):
    assert "--work-dir is given twice" in train("--work-dir", scenes).err
    assert "--split is given twice" in cli("eval", scenes, scenes, "--split=a", "--split", "b").err
    assert "--limit is given twice" in cli("light", "sweep", "--limit", 1, "--limit", 2).err
    assert "data_root is given twice" in train(options={"data_root": "other"}).err
    assert "max_iters is given twice" in train("--cfg-options", "train_cfg.max_iters=9").err


def test_data_root_does_not_replace_several_datasets_with_one(train, cli, scenes, tmp_path):
    other = shutil.copytree(scenes, tmp_path / "other")
    config = write(
        tmp_path / "both.py",
        f"""_base_ = "widerperson::{TINY}"
data_root = {str(scenes)!r}
one = _base_.train_dataloader.dataset
both = [one, dict(one, data_root={str(other)!r})]
train_dataloader = dict(dataset=dict(_delete_=True, type="ConcatDataset", datasets=both))
""",
    )
    assert "joins 2 datasets, and --data-root would replace" in train(config=config).err
    place = ("--work-dir", tmp_path / "run")
    assert cli("train", config, *place, *as_options(QUICK)).err.count("Training on 6") == 2
    assert cli("test", config, tmp_path / "run/final.pth", "--data-root", other, *place).code == 0


def test_a_top_level_setting_that_nothing_reads_is_named(train, tmp_path):
    text = f'_base_ = "widerperson::{TINY}"\nmax_iters = 9\ninputsize = 64\nseed = 3\n'
    done = train(config=write(tmp_path / "mine.py", text + "randomness = dict(seed=seed)"))
    assert re.findall(r"reads a top-level '(\w+)'", done.err) == ["inputsize", "max_iters"]
    assert "Is it input_size?" in done.err


def test_a_strip_that_resizing_would_leave_no_rows_is_named_and_left_out(train, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for name in ("train_0001", "val_0001"):
        photo(data / "Images" / f"{name}.jpg", (3000, 1 + (name == "val_0001")))
        write(data / "Annotations" / f"{name}.jpg.txt", "0\n")
    done = train(data_root=data)
    assert (done.code, "left out train_0001.jpg, too thin" in done.err) == (0, True)


def test_each_split_is_read_once(train, monkeypatch):
    read, reader = [], split.read_annotations
    monkeypatch.setattr(split, "read_annotations", lambda **k: read.append(k) or reader(**k))
    assert train().code == 0
    assert sorted(each["split"] for each in read) == ["train", "val"]


def test_deep_images_need_their_levels_which_the_checkpoint_keeps(
    train, cli, trained, scenes, tmp_path
):
    data = shutil.copytree(scenes, tmp_path / "data")
    for file in data.glob("Images/*.jpg"):  # 12-bit data in 16-bit files
        cv2.imencode(".png", read_rgb(file)[..., ::-1].astype("uint16") * 16)[1].tofile(file)
    assert "0,4095" in train(data_root=data).err
    assert train("--pixel-levels", "0,4080", data_root=data).code == 0
    wanted = trained.result.to_dict()["subsets"]
    assert json.loads((tmp_path / "run/result.json").read_text())["subsets"] == wanted
    done = cli("test", tmp_path / "run/final.pth", "--work-dir", tmp_path, "--json")
    assert json.loads(done.out)["subsets"] == wanted
    deep = propose(tmp_path / "run/final.pth", data, tmp_path / "deep.json", count=20)
    usual = propose(tmp_path / "run/final.pth", scenes, tmp_path / "usual.json", count=20)
    assert deep.scores.tolist() == usual.scores.tolist()


def test_the_demo_learns_and_says_that_its_data_is_generated(tmp_path):
    run = demo(tmp_path, scenes={"train": 40, "val": 10}, options={"train_cfg.max_iters": 100})
    assert run.result.subsets["easy"].ap_percent > 20
    assert json.loads((tmp_path / "result.json").read_text())["generated_data"]
    assert len(list(tmp_path.glob("pictures/*.jpg"))) == 8
    darkest, *_, brightest = (i.scores["easy"].value for i in run.sweep.curves["fixed"].levels)
    assert darkest > brightest
    assert "Simulated from sRGB" in (tmp_path / "light" / "sweep.html").read_text()


def test_the_demo_replaces_none_of_the_users_files(tmp_path):
    mine = write(tmp_path / "generated_scenes" / "val.txt", "mine")
    with pytest.raises(InputError, match=r"val\.txt: `demo` did not write this"):
        demo(tmp_path, overwrite=True, scenes={"train": 1, "val": 1})
    assert mine.read_text() == "mine"


def test_a_run_leaves_a_picture_of_a_batch_and_a_plot_that_resuming_continues(train, tmp_path):
    run, often = tmp_path / "run", {"train_cfg.val_interval": 2}
    train(options=often | {"train_cfg.max_iters": 2})
    first = json.loads((run / "history.json").read_text())
    train("--resume", options=often)
    history = json.loads((run / "history.json").read_text())
    assert [step for step, _ in history["losses"]["loss_bbox"]] == [1, 2, 3, 4]
    assert history["losses"]["loss"][:2] == first["losses"]["loss"]
    hard = json.loads((run / "result.json").read_text())["subsets"]["hard"]["mr_percent"]
    assert history["mr_percent"]["hard"] == [first["mr_percent"]["hard"][0], [4, hard]]
    red, green, blue = np.array(PIL.Image.open(run / "batch.jpg"), dtype=int).T
    assert ((green > red + 80) & (green > blue + 40)).sum() > 500  # the targets' outlines
    assert PIL.Image.open(run / "training.png").width > 1000  # two plots


def test_detect_and_light_take_the_threshold_that_had_the_best_f1(cli, trained, scenes, tmp_path):
    model, best = trained.folder / "final.pth", trained.result.best_f1.score
    assert Detector(model).threshold == best != 0.5
    said, photo = f"threshold is {best:.4g}, which had the best F1", scenes / "Images/val_0000.jpg"
    done = cli("detect", model, photo, "--out", tmp_path / "own")
    people = (Detector(model)(photo)[:, 4] >= best).sum()
    assert (said in done.err, f"of {best:.4g} or more: {people}." in done.out) == (True, True)
    assert said not in cli("detect", model, photo, "--out", tmp_path / "my", "--min-score", 0).err
    earlier = cli("detect", trained.folder / "iter_2.pth", photo, "--out", tmp_path / "none")
    assert "remembers no score threshold, so 0.5 is used" in earlier.err
    assert StudyRunner(model, scenes, sensor="generic").study.min_score == best
