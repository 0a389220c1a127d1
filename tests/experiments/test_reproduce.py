import importlib
import inspect
import json
import shutil
import subprocess
import sys
import time

import pytest

from tests.builders import as_options, box, coco, photo, write
from tests.configs.distinct import THIN_HEAD
from widerperson import InputError
from widerperson.experiments import Reproduction, load_config
from widerperson.experiments.plans import code
from widerperson.experiments.plans.figures import Point
from widerperson.experiments.plans.variants import shorten
from widerperson.outputs import Outputs

BASE = "demo/frcnn_r18_ablation"
SMALL = {"model.init_cfg": None, "input_size": 160, "train_dataloader.num_workers": 0}
FEW_ROIS = {"model.train_cfg.rpn_proposal.max_per_img": 8, "model.test_cfg.rpn.max_per_img": 8}


@pytest.fixture
def reproduce(cli, benchmarks, tmp_path):
    def run(*arguments, options):
        roots = [f"{name}={root}" for name, root in benchmarks.items()]
        places = ("--data-root", *roots, "--work-dir", tmp_path)
        done = cli("reproduce", *arguments, *places, "--json", *as_options(options))
        assert done.code == 0, done.err
        for weights in tmp_path.rglob("*.pth"):
            weights.write_bytes(b"")  # to spare the disk
        return json.loads(done.out)["plans"], done.err

    return run


def assert_complete(plans, folder):
    for name, plan in plans.items():
        assert None not in [figure["ours"] for figure in plan["figures"]]
        for suffix in ("md", "csv", "tex"):
            table = (folder / f"{name}_files" / f"{name}.{suffix}").read_text(encoding="utf-8")
            assert "Not comparable with the paper. Schedules are cut" in table
        assert (folder / f"{name}_files" / f"{name}.pdf").is_file()


def test_the_plans_of_switches_share_their_baseline(reproduce, tmp_path):
    names = ("table5", "quantity", "riders", "--base", BASE, "--shorten", 0.002)
    plans, log = reproduce(*names, options=SMALL | FEW_ROIS)
    assert_complete(plans, tmp_path)
    assert log.count(": train ") == len(list(tmp_path.glob("runs/*"))) == 6 + 4 + 1
    assert "Training on 3 images" in log
    assert f"train {BASE} with the switches of ablation/col3_finer, seed 0." in log
    assert any(tmp_path.glob("runs/frcnn_r18_ablation+col3_finer_seed0_*"))
    heading, *rows = (tmp_path / "table5_files" / "table5.csv").read_text("utf-8-sig").splitlines()
    assert heading == "model,easy,medium,hard,paper: easy,paper: medium,paper: hard,caveat"
    assert (len(rows), rows[0].split(",")[4:7]) == (6, ["43.01", "48.97", "55.62"])
    assert "rider: targets" in log


def test_the_plans_across_datasets(reproduce, tmp_path):
    plans, log = reproduce(
        "table7", "table8", "--shorten", 1e-5, options=SMALL | FEW_ROIS | THIN_HEAD
    )
    assert_complete(plans, tmp_path)
    assert log.count(": train ") == 5
    [baseline] = tmp_path.glob("runs/frcnn_vgg16_seed0_*")
    for tuned in tmp_path.glob("runs/finetune_*/resolved_config.py"):
        assert load_config(tuned).load_from == str(baseline / "final.pth")
    scores = [json.loads(file.read_text()) for file in sorted(baseline.glob("on_*/score.json"))]
    assert sorted(score["protocol"] for score in scores) == ["caltech", "citypersons"]
    assert "Caltech test has the original annotations" in " ".join(plans["table7"]["caveats"])


def test_each_row_has_its_own_runs_figure_beside_the_papers(benchmarks, tmp_path):
    """Each test is given detections of the first so many of its people."""
    found = {
        "test caltech/frcnn_vgg16_caltech, seed 0, on caltech": 0,
        "test caltech/frcnn_vgg16_caltech, seed 0, on widerperson": 0,
        "test widerperson/frcnn_vgg16, seed 0, on caltech": 1,
        "test caltech/finetune_vgg16_caltech, seed 0, on caltech": 2,
    }
    reproduction = Reproduction(["table7"], data_roots=benchmarks, work_dir=tmp_path)
    for job in reproduction.jobs:
        known = dict(frames_per_second=1, device="", parameters=1, input_size=None)
        write(job.output, dict(format_version=1, detections_file="found.json", **known))
        boxes = [box(100, 50, 150, 360, image_id=f"set06_V000_I000{n}", score=1) for n in (29, 59)]
        write(job.folder / "found.json", boxes[: found.get(job.name)])
    assert [row[1:] for row in reproduction.run()["table7"].table().spelled()] == [
        ["100.00", "-", "5.49", "-"],
        ["-", "100.00", "-", "82.79"],
        ["50.00", "-", "9.72", "-"],
        ["0.00", "-", "4.27", "-"],
    ]


def test_a_users_file_in_a_tables_place_is_found_before_any_training(benchmarks, tmp_path):
    write(tmp_path / "table7.html", "mine")
    with pytest.raises(InputError, match=r"table7\.html: `report` did not write this"):
        Reproduction(["table7"], data_roots=benchmarks, work_dir=tmp_path).run()
    assert not (tmp_path / "runs").exists()


def test_the_three_baselines_with_their_speed(reproduce, tmp_path):
    options = SMALL | {"input_size": 64, "train_dataloader.batch_size": 1}
    plans, _ = reproduce("table6", "--shorten", 1e-6, options=options | FEW_ROIS)
    assert_complete(plans, tmp_path)
    assert "CPU" in (tmp_path / "table6_files" / "table6.md").read_text()


def test_after_a_kill_nothing_is_repeated(cli, scenes, tmp_path):
    places = ["--data-root", f"widerperson={scenes}", "--work-dir", str(tmp_path)]
    command = [
        "reproduce",
        "riders",
        "--base",
        BASE,
        "--shorten",
        "0.02",
        *places,
        *as_options(SMALL),
    ]
    with subprocess.Popen([sys.executable, "-m", "widerperson", *command]) as process:
        while not any(tmp_path.glob("runs/*+riders_*/iter_*.pth")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    [finished] = tmp_path.glob("runs/frcnn_r18_ablation_seed*")
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    states = [job["state"] for job in json.loads(cli(*command, "--dry-run", "--json").out)["jobs"]]
    assert states == ["done", "done", "to resume", "to do"]

    done = cli(*command)
    assert (done.code, done.err.count("Job "), done.err.count("Resuming at")) == (0, 2, 1)
    assert before == {path: path.stat().st_mtime_ns for path in finished.rglob("*")}
    again = cli(*command)
    assert (again.out, "Job " in again.err) == (done.out, False)


class TestReuse:
    @pytest.fixture
    def folders(self, scenes, tmp_path):
        """Of the baseline's training and of its test."""

        def of(root=scenes, **settings):
            roots = dict(widerperson=root)
            jobs = Reproduction(["riders"], data_roots=roots, work_dir=tmp_path, **settings).jobs
            return jobs[0].folder.name, jobs[1].folder.name

        return of

    def test_moving_the_data_or_logging_otherwise_changes_nothing(self, folders, scenes, tmp_path):
        moved = shutil.copytree(scenes, tmp_path / "moved", copy_function=shutil.copy)
        options = {"default_hooks.logger.interval": 1, "train_dataloader.num_workers": 1}
        assert folders(moved, options=options) == folders()

    def test_a_setting_repeats_only_what_it_bears_on(self, folders):
        training, test = folders()
        assert folders(options={"optim_wrapper.optimizer.lr": 0.1})[0] != training
        assert folders(shorten=0.5)[0] != training
        assert folders(options={"train_cfg.images_per_pass": 1})[0] != training
        assert folders(options={"default_hooks.param_scheduler": None})[0] != training
        other_nms = folders(options={"model.test_cfg.rcnn.nms.iou_threshold": 0.6})
        assert (other_nms[0] == training, other_nms[1] == test) == (True, False)

    @pytest.mark.parametrize(("split", "same"), [("train", (False, True)), ("val", (True, False))])
    def test_so_does_a_changed_image_or_class(self, folders, scenes, tmp_path, split, same):
        for change in ("image", "class"):
            root = shutil.copytree(scenes, tmp_path / change)
            if change == "image":
                photo(root / "Images" / f"{split}_0000.jpg")
            else:  # an ignore region becomes a rider, which is ignored too unless trained on
                file = root / "Annotations" / f"{split}_0000.jpg.txt"
                write(file, file.read_text().replace("\n4 ", "\n2 "))
            assert tuple(a == b for a, b in zip(folders(root), folders(), strict=True)) == same

    @pytest.mark.parametrize(
        "key", ["model.init_cfg.weights", "model.backbone.init_cfg.checkpoint"]
    )
    def test_and_a_changed_file_of_weights(self, folders, tmp_path, key):
        first, second = (folders(options={key: str(write(tmp_path / "w.pth", t))}) for t in "ab")
        assert first[0] != second[0]

    def test_and_the_code_of_a_loss_or_of_what_it_imports(self, folders, tmp_path, monkeypatch):
        source = (
            "from mmdet.models import L1Loss\nfrom mmdet.registry import MODELS\n"
            "from my_weights import WEIGHT\n@MODELS.register_module(force=True)\n"
            "class MyLoss(L1Loss):\n    power = 1\n"
        )
        loss, weights = write(tmp_path / "my_loss.py", source), tmp_path / "my_weights.py"
        write(weights, "WEIGHT = 1")
        monkeypatch.syspath_prepend(tmp_path)
        importlib.import_module("my_loss")
        options = {"model.roi_head.bbox_head.loss_bbox.type": "MyLoss"}
        trainings = [folders(options=options)[0]]
        for file, text in [
            (loss, f'"""Mine."""\n{source}# as it was'),
            (loss, source.replace("power = 1", "power = 2")),
            (weights, "WEIGHT = 2"),
        ]:
            write(file, text)
            trainings.append(folders(options=options)[0])
        assert [trainings.index(each) for each in trainings] == [0, 0, 2, 3]

    @pytest.mark.parametrize(
        ("module", "old", "new", "same"),
        [
            ("plugin.models.sampler", "is_early = ", "is_early = ~", False),
            ("plugin.models.offsets", "import torch", "import torch as torch", False),
            ("plugin.models.crowd_head", "import torch", "import torch as torch", True),
            ("plugin.datasets.dataset", "has no annotated people", "has nobody", True),
            ("plugin.datasets.dataset", "too thin to be resized", "which are strips", True),
            ("data.formats.widerperson", "def from_tables(", "def from_rows(", True),
        ],
    )
    def test_and_the_code_of_our_parts_that_it_builds(
        self, folders, monkeypatch, tmp_path, module, old, new, same
    ):
        before, module = folders(), sys.modules[f"widerperson.{module}"]
        source = inspect.getsource(module)
        assert old in source
        edited = write(tmp_path / "edited.py", source.replace(old, new))
        monkeypatch.setattr(module, "__file__", str(edited))
        assert (folders() == before) == same

    def test_and_mmdets(self, folders, monkeypatch):
        before, hashed = folders(), code._of_package
        monkeypatch.setattr(code, "_of_package", lambda name: hashed(name) * (name != "mmdet"))
        assert folders()[0] != before[0]

    def test_an_option_with_no_effect_is_no_caveat(self, scenes):
        options = {"train_dataloader.num_workers": 0, "precision": "full"}
        reproduction = Reproduction(
            ["riders"], data_roots=dict(widerperson=scenes), options=options
        )
        assert (
            reproduction._caveats(reproduction._planned["riders"])[0] == "Changed: precision=full."
        )

    def test_a_job_that_another_command_holds_is_left_alone(self, scenes, tmp_path):
        reproduction = Reproduction(
            ["riders"], data_roots=dict(widerperson=scenes), work_dir=tmp_path
        )
        job = reproduction.jobs[0]
        with Outputs(job.folder, "plan").locked():
            assert not reproduction._attempt(job)
        assert job.state == "to do"


def test_a_run_that_could_give_no_figure_is_stopped(cli, scenes, tmp_path):
    for split in ("train", "val"):
        coco(tmp_path / "coco" / f"{split}.json", [box(1, 1, 9, 20)], size_wh=(40, 30))
    command = ("reproduce", "riders", "--base", BASE, "--shorten", 0.002, "--work-dir", tmp_path)
    assert (
        "protocol, which has no" in cli(*command, "--data-root", f"widerperson={tmp_path}/coco").err
    )


def test_no_table_is_made_from_images_that_were_trained_on(cli, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    write(data / "train.txt", "train_0000\nval_0000\n")
    done = cli("reproduce", "riders", "--data-root", f"widerperson={data}", "--work-dir", tmp_path)
    assert "(val_0000.jpg) are also training images" in done.err


def test_a_dry_run_needs_no_data_and_writes_nothing(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("reproduce", "table7", "--seeds", 2, "--dry-run", "--json")
    jobs, missing = (json.loads(done.out)[key] for key in ("jobs", "missing"))
    [tuned] = [job for job in jobs if job["job"] == "train caltech/finetune_vgg16_caltech, seed 1"]
    assert jobs[tuned["needs"] - 1]["job"] == "train widerperson/frcnn_vgg16, seed 1"
    assert (len(jobs), {job["state"] for job in jobs}, len(missing)) == (14, {"lacks data"}, 4)
    assert "--data-root caltech=DIR" in cli("reproduce", "table7").err
    assert not any(tmp_path.iterdir())


def test_options_can_say_which_people_and_images_every_dataset_has(tmp_path):
    boxes = [box(0, 0, 20, 50), box(30, 0, 20, 50, category_id=2)]
    for split, side in dict(train=64, val=96).items():
        image = photo(tmp_path / "photos" / f"{split}.jpg", (side, side))
        listed = [dict(id=1, file_name=image.name, width=side, height=side)]
        named = [dict(id=1, name="dog"), dict(id=2, name="walker")]
        content = dict(images=listed, annotations=boxes, categories=named)
        write(tmp_path / "data" / f"{split}.json", content)
    options = dict(person_category="walker", images=str(tmp_path / "photos"))
    options["test_evaluator.protocol"] = "widerperson"
    roots = dict(widerperson=tmp_path / "data")
    plans = Reproduction(["table6"], data_roots=roots, work_dir=tmp_path, options=options)
    training, test = plans.jobs[:2]
    assert (plans.missing, test.column.truth.person_class) == ({}, 2)
    assert training.config.train_dataloader.dataset.person_category == "walker"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table9"], "No plan is named"),
        (["riders", "--data-root", "here"], "as in widerperson=here"),
        (["riders", "--data-root", "kitti=here"], "No dataset is named"),
        (["riders", "--data-root", "caltech=a", "--data-root", "Caltech=b"], "Caltech twice"),
        (["riders", "--shorten", "100"], "such as 0.01"),
        (["table6", "--base", BASE], "--base is for a plan with a `config`"),
        (["table5", "--base", "widerperson/retinanet_r50"], "for this plan to switch"),
        (["table5", "--cfg-options", "model.backbone.stride=16"], "are the same run"),
        (["riders", "--cfg-options", "randomness.seed=3"], "each run has its own"),
    ],
)
def test_a_wrong_argument_is_one_message(cli, arguments, message):
    done = cli("reproduce", *arguments, "--dry-run")
    assert (done.code, done.out) == (1, "")
    assert message in done.err


def test_a_shortened_schedule_keeps_its_shape():
    config = load_config("widerperson/retinanet_r50")
    shorten(config, 0.01)
    warm_up, decay = config.param_scheduler
    assert (config.train_cfg.max_iters, warm_up.end, decay.milestones) == (250, 5, [160, 210])
    assert config.default_hooks.checkpoint.interval == 62


def test_seeds_give_a_mean_a_spread_and_the_difference():
    point = Point("riders ignored", "WiderPerson", "easy", [30, 32, 34], paper=29.61).to_dict()
    assert (point["ours"], point["spread"], point["difference"]) == pytest.approx((32, 2, 2.39))
    assert Point("riders ignored", "WiderPerson", "hard", [], paper=46.46).to_dict()["ours"] is None
