import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.builders import QUICK, TINY, as_options, write
from widerperson import InputError, convert
from widerperson.data.scenes.street import write_scenes
from widerperson.evaluation.intervals import Seeded
from widerperson.evaluation.units import Units
from widerperson.experiments import Detector, Experiments, benchmark
from widerperson.experiments.plans.figures import Point, _against
from widerperson.experiments.plans.plan_file import read_plan
from widerperson.shipped import plan_names

LOSS = """from mmdet.models import L1Loss
from mmdet.registry import MODELS

@MODELS.register_module(force=True)
class ScaledLoss(L1Loss):
    def forward(self, *arguments, **settings):
        return 2 * super().forward(*arguments, **settings)
"""
PLAN = f"""title: A loss of my own
imports: scaled_loss
train: [first, {{data_root: second, weight: 2}}]
test: {{First: first, Second: second}}
seeds: 2
config: {TINY}
options: {{train_cfg.max_iters: 2, optim_wrapper.optimizer.lr: 1e-3}}
rows:
  off:
  on: {{options: {{model.roi_head.bbox_head.loss_bbox.type: ScaledLoss}}}}
"""


@pytest.fixture
def folder(scenes, other_scenes, tmp_path, monkeypatch):
    """It has two datasets and a loss, and is not the current one."""
    (tmp_path / "first").symlink_to(scenes)
    (tmp_path / "second").symlink_to(other_scenes)
    write(tmp_path / "scaled_loss.py", LOSS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("scaled_loss", None)


@pytest.mark.slow
def test_a_plan_trains_each_run_once_and_again_after_the_loss_has_changed(cli, folder):
    plan, work = write(folder / "mine.yaml", PLAN), folder / "work"
    command = ("benchmark", plan, "--work-dir", work)
    done = cli(*command, "--json")
    assert (done.code, done.err.count(": train "), done.err.count(": test ")) == (0, 4, 8)
    printed = json.loads(done.out)["plans"]["mine"]
    assert printed == json.loads((work / "mine.json").read_text())
    usual = [f for f in printed["figures"] if f["measure"] in ("hard", "reasonable")]
    rates = {(f["row"], f["dataset"]): f for f in usual}
    assert list(rates) == [("off", "First"), ("off", "Second"), ("on", "First"), ("on", "Second")]
    both = [rates["on", title]["by_seed"] for title in ("First", "Second")]
    assert printed["means"][1]["by_seed"] == pytest.approx(np.mean(both, axis=0))
    model = printed["models"][1]
    assert (model["parameters"], model["input_sizes"]["First"]) == (2_513_157, [256, 192])
    scored = cli("eval", folder / "second", model["detections"]["Second"][1], "--json")
    assert json.loads(scored.out)["subsets"]["reasonable"]["mr_percent"] == both[1][1]
    scored = cli("eval", folder / "first", model["detections"]["First"][0], "--json")
    best = json.loads(scored.out)["subsets"]["hard"]["operating_points"]["best_f1"]
    assert Detector(model["checkpoints"][0]).threshold == best["score"]
    assert r"$\pm$" in (work / "mine_files" / "mine.tex").read_text()
    heading = (work / "mine_files" / "mine.csv").read_text("utf-8-sig").splitlines()[0]
    assert heading.startswith('model,First hard,"First hard, SD",Second reasonable,"Second reas')
    assert (work / "mine_files" / "miss_rate_second_reasonable.pdf").is_file()

    again = cli(*command)
    assert ("Job " in again.err, "Differences in MR from off" in again.out) == (False, True)
    write(folder / "scaled_loss.py", LOSS.replace("2 *", "3 *"))
    jobs = Experiments([plan], work_dir=work).jobs
    assert [job.state for job in jobs] == ["done"] * 6 + ["to do"] * 6


def test_models_get_the_figures_that_test_gives(cli, trained, folder):
    models = [trained.folder / "final.pth", trained.folder / "iter_2.pth"]
    roots = ("--data-root", folder / "first", "--data-root", f"Other={folder / 'second'}")
    done = cli("benchmark", *models, *roots, "--work-dir", folder / "work", "--json")
    figures = json.loads(done.out)["plans"]["benchmark"]["figures"]
    for model, row in zip(models, (trained.folder.name, "iter_2"), strict=True):
        for root, title in (("first", "first"), ("second", "Other")):
            places = ("--data-root", folder / root, "--work-dir", folder / "tests")
            subsets = json.loads(cli("test", model, *places, "--json").out)["subsets"]
            own = [f for f in figures if (f["row"], f["dataset"]) == (row, title)]
            assert {f["measure"]: (f["ours"], f["ap_percent"]) for f in own} == {
                name: (each["mr_percent"], each["ap_percent"]) for name, each in subsets.items()
            }


def test_a_config_on_the_command_line_is_trained_on_what_has_a_training_split(cli, folder):
    only_val = shutil.copytree(folder / "second", folder / "third")
    (only_val / "train.json").unlink()
    roots = ("--data-root", folder / "first", "--data-root", only_val)
    done = cli("benchmark", TINY, *roots, "--seeds", 2, "--dry-run", "--json", *as_options(QUICK))
    jobs = json.loads(done.out)["jobs"]
    assert [(job["iterations"], job["needs"]) for job in jobs[:4]] == [
        (4, None),
        (None, 1),
        (None, 1),
        (4, None),
    ]


@pytest.mark.slow
def test_all_rows_are_scored_on_what_was_held_out_of_an_undivided_export(trained, tmp_path):
    write_scenes(tmp_path / "drawn", "train", 5, np.random.default_rng(9))
    convert(tmp_path / "drawn", tmp_path / "drawn" / "all.json", to="coco", split="train")
    (tmp_path / "drawn" / "train.txt").unlink()
    shutil.rmtree(tmp_path / "drawn" / "Annotations")
    text = f"train: drawn\ntest: drawn\nrows:\n  new: {TINY}\n  old: {trained.folder}/final.pth\n"
    settings = dict(work_dir=tmp_path / "work", options={"train_cfg.max_iters": 1})
    with pytest.raises(InputError, match=r"line 4: .* are also training images"):
        benchmark(write(tmp_path / "p.yaml", text), **settings)
    results = benchmark(
        write(tmp_path / "p.yaml", f"{text}hold_out: 0.4"), **settings
    ).figures.results
    assert [row["drawn"][0].images for row in results.values()] == [2, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds: 2", "seed: 2", "line 5: there is no setting 'seed' here. Is it seeds?"),
        ("seeds: 2", "seeds: 0", "line 5: seeds is 0. Expected `int` >= 1"),
        ("seeds: 2", "\tseeds: 2", "line 5: is not YAML"),
        ("  on:", "  off:", "line 10: this name is given twice"),
        ("scaled_loss", "no_loss", "line 2: The module no_loss cannot be imported"),
        ("weight: 2", "weight: -1", "line 3: weight is -1"),
        ("weight: 2", "protocol: caltech", "line 3: there is no setting 'protocol' here"),
        ("Second: second", "Second: third", "line 4: third: no such"),
        (
            "Second: second",
            "Second: {data_root: second, subsets: hard}",
            "line 4: Second is scored",
        ),
        ("  off:", "  off: custom/crowd_smal", "line 9: custom/crowd_smal: no such config"),
        ("seeds: 2", "by: weather", "line 4: .* no image has a 'weather'"),
        ("train_cfg.max_iters", "max_iters", "line 9: .* Is it train_cfg.max_iters"),
        ("  off:", "  off: gone.pth", "line 9: gone.pth: "),
        ("  off:", "  off: {model: a.pth, train: first}", "line 9: a model is only tested"),
        ("  off:", "  off: {test: Third}", "line 9: the plan's `test` has no Third"),
        ("  off:", "  off: {starts_from: 'on'}", "line 9: no trained row above it is named 'on'"),
        ("  off:", "  off: {options: {randomness.seed: 4}}", "line 9: The options cannot give"),
        ("ScaledLoss", "L1Loss", "line 10: 'off' and 'on' are the same run"),
        ("type: ScaledLoss", "los_weight: 2", "line 10: .* cannot be built .*los_weight"),
        (
            "model.roi_head.bbox_head.loss_bbox.type: ScaledLoss",
            "test_dataloader.dataset.pipeline.1.type: Resizee",
            "line 10: .*Resizee",
        ),
        ("loss_bbox.type: ScaledLoss", "in_channels: 9", "line 10: Its first step fails"),
    ],
)
def test_a_bad_plan_is_refused_by_its_line_before_anything_trains(folder, old, new, message):
    text = PLAN.replace(old, new) if "line 10" in message else PLAN.replace(old, new, 1)
    with pytest.raises(InputError, match=rf"bad\.yaml, {message.replace('?', '.')}"):
        benchmark(write(folder / "bad.yaml", text), work_dir=folder / "work")
    assert not (folder / "work").exists()


def jobs_of(folder, rows, settings="", **more):
    text = f"config: {TINY}\ntrain: first\ntest: first\n{settings}\nrows: {rows}"
    return Experiments([write(folder / "p.yaml", text)], **more).jobs


def test_a_rows_options_add_to_the_plans_however_they_are_spelled(folder):
    shared = "options: {train_cfg: {max_iters: 30}, optim_wrapper.optimizer.lr: 0.05}"
    own = "{train_cfg: {images_per_pass: 1}, optim_wrapper: {optimizer: {weight_decay: 0.2}}}"
    config = jobs_of(folder, f"{{a: {{options: {own}}}}}", shared)[0].config
    optimiser = config.optim_wrapper.optimizer
    assert (config.train_cfg.max_iters, optimiser.lr, optimiser.weight_decay) == (30, 0.05, 0.2)


def test_rows_that_differ_only_in_testing_share_a_training(folder):
    jobs = jobs_of(folder, "{a: , b: {options: {model.test_cfg.rcnn.score_thr: 0.2}}}")
    assert [job.needs for job in jobs] == [None, jobs[0], jobs[0]]


@pytest.mark.slow
def test_a_row_with_other_test_settings_is_repeated_by_its_config_and_scored_by_group(cli, folder):
    rows = "{a: {options: {model.test_cfg.rcnn.score_thr: 0.99}, test: first}, b: }"
    text = f"config: {TINY}\ntrain: second\ntest: [second, first]\nby: folder\nrows: {rows}"
    settings = dict(work_dir=folder / "work", options={"train_cfg.max_iters": 1})
    figures = benchmark(write(folder / "p.yaml", text), **settings).figures
    [checkpoint], [result] = figures.models[1].checkpoints, figures.results["b"]["second"]
    assert (result.detections > 0, Detector(checkpoint).threshold) == (True, None)  # it is a's
    [config] = Path(checkpoint).parent.glob("on_second_*/config.py")
    places = ("--data-root", folder / "second", "--work-dir", folder)
    printed = json.loads(cli("test", config, checkpoint, *places, "--json").out)
    assert printed["subsets"] == result.to_dict()["subsets"]
    whole = {(p.row, p.dataset, p.measure): p.by_seed for p in figures.points}
    assert [p.group for p in figures.groups] == ["Images"] * 3
    assert all(p.by_seed == whole[p.row, p.dataset, p.measure] for p in figures.groups)


def test_a_module_that_a_loss_imports_only_when_it_runs_counts_too(folder):
    write(
        folder / "scaled_loss.py",
        LOSS.replace("        return 2", "        import factor\n        return 2"),
    )
    rows = "{a: {options: {model.roi_head.bbox_head.loss_bbox.type: ScaledLoss}}}"
    folders = set()
    for text in ("K = 1", "K = 2"):
        write(folder / "factor.py", text)
        folders.add(jobs_of(folder, rows, "imports: scaled_loss")[0].folder)
    assert len(folders) == 2


def test_one_rows_module_changes_no_other_row(folder):
    config = f'_base_ = "widerperson::{TINY}"\ncustom_imports = dict(imports=["scaled_loss"])'
    write(folder / "mine.py", config)
    other = "{options: {model.roi_head.bbox_head.loss_bbox.type: ScaledLoss}}"
    with pytest.raises(InputError, match="ScaledLoss from scaled_loss, which only another row"):
        jobs_of(folder, f"{{a: {other}, b: mine.py}}")
    write(folder / "copy" / "scaled_loss.py", LOSS.replace("2 *", "30 *"))
    write(folder / "copy" / "mine.py", config)
    with pytest.raises(InputError, match=r"copy/scaled_loss\.py: cannot be imported beside"):
        jobs_of(folder, "{a: mine.py, b: copy/mine.py}")


def test_what_would_be_passed_over_in_silence_is_refused(folder):
    with pytest.raises(InputError, match=r"No dataset is named Caltech\. There are first"):
        jobs_of(folder, "{a: }", data_roots=dict(Caltech=folder))
    text = "train: {data_root: second, person_category: rider}\ntest: second"
    with pytest.raises(InputError, match="learns 'rider', and in second another category"):
        Experiments([write(folder / "p.yaml", f"{text}\nrows: {{a: {TINY}}}")])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_reads_as_its_author_meant_it(tmp_path, encoding):
    text = "test: a\r\nrows:\r\n  0.10: &é {config: c, options: {a: 1e-4, b: None, c: '(9,6)'}}\r\n"
    file = write(tmp_path / "p.yaml", (text.replace("&é", "&x") + "  é: {<<: *x}").encode(encoding))
    rows = read_plan(file).rows
    assert [row.label for row in rows] == ["0.10", "é"]
    assert rows[0].options == rows[1].options == dict(a=0.0001, b=None, c=(9, 6))


@pytest.mark.parametrize("name", [name for name in plan_names() if name != "detectors"])
def test_a_shipped_plan_lists_its_jobs_with_no_data(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiments = Experiments([name])
    assert {job.state for job in experiments.jobs} == {"lacks data"}
    with pytest.raises(InputError, match=r"data/\w+: .* --data-root \w+=DIR"):
        experiments.run()


@pytest.mark.parametrize(("seeds", "interval"), [([0.0], None), ([-1.0, 0, 1], (2.733, 7.267))])
def test_one_short_video_has_an_interval_only_from_its_seeds(seeds, interval):
    video = Units("blocks", np.zeros(30, int), np.ones(30))
    first, own = (
        {("Hall", "all"): Seeded(rates, np.tile(rates[:, None], 9), video)}
        for rates in (10 + np.array(seeds), 15 + np.array(seeds))
    )
    point = _against(Point("b", "Hall", "all", []), own, first, [("Hall", "all")])
    assert point.from_first == 5
    assert point.from_first_interval == pytest.approx(interval, abs=0.001)
