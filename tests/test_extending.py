"""The examples of docs/extending.md, run as they are written, from files outside the package."""

import json
import math
import re
import shutil
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import widerperson
from tests.builders import ROOT, as_options, python, write
from widerperson import Annotations, InputError, read_annotations
from widerperson.data.formats.registry import FORMATS
from widerperson.evaluation import PROTOCOLS

PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
SHORT = {"train_cfg.max_iters": 2, "model.init_cfg": None, "input_size": 256}
LOGGED = {"default_hooks.logger.interval": 1, "model.backbone.depth": 18}
LOGGED["train_dataloader.dataset.pipeline.3.size"] = "(128,128)"


@pytest.fixture
def folder(scenes, tmp_path, monkeypatch):
    """The current one, with the page's files and its two datasets."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    for name, text in FILES.items():
        write(tmp_path / name, text)
    for name in ("my_photos", "my_csv"):
        shutil.copytree(scenes / "Images", f"{name}/Images")
    for split in ("train", "val"):
        widerperson.write(
            truth := read_annotations(scenes, split), f"my_photos/{split}.json", "coco"
        )
        rows = [
            [truth.images[at].file_name, *box, 0.5, "ignore" if role else "person"]
            for at, box, role in zip(truth.image_index, truth.boxes_xyxy, truth.roles, strict=True)
        ]
        lines = (",".join(map(str, row)) for row in rows)
        write(tmp_path / "my_csv" / f"{split}.csv", "\n".join(lines))
    yield tmp_path
    for known, name in (
        (FORMATS, "boxes-csv"),
        (PROTOCOLS, "near-far"),
        (sys.modules, "my_benchmark"),
    ):
        known.pop(name, None)


@pytest.fixture
def run(cli, folder):
    """Each command of one section, with a short schedule."""

    def commands(heading, changes=None):
        section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
        finished = []
        for line in re.findall(r"^widerperson (.*)", section, re.MULTILINE):
            options = (
                as_options(SHORT | (changes or {})) if re.match(r"train|test \S+\.py", line) else []
            )
            finished.append(cli(*line.split(), *options))
            assert finished[-1].code == 0, finished[-1].err
        return finished

    return commands


def saved(name):
    return torch.load(f"work_dirs/{name}/final.pth")


def test_a_loss(run, folder):
    from widerperson.experiments import Detector

    run("A loss")
    loss = Detector("work_dirs/with_my_loss/final.pth").model.network.roi_head.bbox_head.loss_bbox
    assert loss(torch.tensor([0.015]), torch.zeros(1)) == pytest.approx(0.025)
    assert len(list(folder.glob("found/pictures/*"))) == 11


def test_a_repulsion_loss(run, folder):
    run("A repulsion loss", LOGGED)
    assert "loss_repulsion: " in (folder / "work_dirs" / "repulsion" / "run.log").read_text()
    people = torch.tensor([[[0.0, 0, 10, 10], [10, 0, 20, 10]]])
    boxes = torch.tensor([[[0.0, 0, 15, 10], [0, 0, 20, 10]]], requires_grad=True)
    matches = SimpleNamespace(boxes=boxes, rows=torch.tensor([[0, -1]]), people=people, total=1)
    (loss := sys.modules["my_repulsion"].RepulsionLoss(2)(matches)).backward()
    assert loss.item() == pytest.approx(-2 * math.log(1 - 0.99 * 0.5))
    assert boxes.grad[0, 0, 2] > 0
    assert not boxes.grad[0, 1].any()


def test_a_head(run, folder):
    from widerperson.experiments import Detector

    run("A head", LOGGED | {"model.test_cfg.score_thr": 0, "model.test_cfg.max_per_img": 50})
    assert "loss_height: " in (folder / "work_dirs" / "with_my_head" / "run.log").read_text()
    assert len(Detector("upright.onnx")("my_photos/Images/val_0000.jpg")) == 50
    network = Detector("work_dirs/with_my_head/final.pth").model.network
    width, height = network(torch.zeros(1, 3, 64, 64))[1][0].view(-1, 2, 2).diff(dim=1)[:, 0].T
    assert torch.allclose(width, 0.41 * height, atol=1e-3)


def test_a_backbone(run):
    run("A backbone")
    assert (
        saved("with_my_backbone")["state_dict"]["neck.lateral_convs.2.conv.weight"].shape[1] == 256
    )


def test_an_augmentation(run, folder, monkeypatch):
    from widerperson.experiments import load_config

    load_config("with_my_fog.py")
    fog, means = sys.modules["my_fog"].RandomFog, []
    add_fog = fog.__call__
    monkeypatch.setattr(fog, "__call__", lambda *a: means.append(a[1]["img"].mean()) or add_fog(*a))
    run("An augmentation")
    assert len(means) == 2 * 4 + 1  # two batches, and the check of ignore regions


def test_a_format_and_a_protocol(run, cli, folder, scenes):
    _, trained, tested, scored = run("A format and a protocol")
    assert trained.out == tested.out
    assert tested.out.partition(" on ")[2] == scored.out.partition(" on ")[2]  # but for the model
    truth, own = read_annotations(scenes), ("--import", "my_benchmark", "--json")
    people = truth.of_rows(truth.roles == 0)
    assert json.loads(cli("stats", "my_csv", *own).out)["persons"] == len(people.roles)
    found = {
        image.file_name: [[*box, 1] for box in people.boxes_xyxy[rows]]
        for image, rows in zip(people.images, people.rows_by_image(), strict=True)
    }
    widerperson.write(widerperson.Detections.from_images(found), "perfect.json", "coco")
    result = json.loads(cli("eval", "my_csv", "perfect.json", *own).out)
    near = result["subsets"]["near"]
    heights = people.boxes_xyxy[:, 3] - people.boxes_xyxy[:, 1]
    assert (result["protocol"], near["recall_percent"]) == ("near-far", 100)
    assert near["targets"] == (heights >= 80).sum()


def test_a_visibility_stays_with_its_box_and_is_a_fraction(tmp_path):
    people, ignored = {"a.jpg": [[0, 0, 9, 20, 0.3]], "b.jpg": []}, {"b.jpg": [[1, 1, 5, 5, 1]]}
    truth = Annotations.from_images("coco", tmp_path / "val", people, ignored, True)
    assert (truth.visibility.tolist(), truth.roles.tolist()) == ([0.3, 1], [0, 1])
    with pytest.raises(InputError, match="from 0 to 1"):
        Annotations.from_images("coco", tmp_path, {"a.jpg": [[0, 0, 9, 20, 30]]}, None, True)


def test_a_format_cannot_give_a_wrong_figure_or_lose_a_file_by_a_slip(cli, folder, monkeypatch):
    own = ("--import", "my_benchmark")
    assert cli("convert", "my_csv", "c.json", "--to", "coco", *own).code == 0
    assert "not empty" in cli("convert", "c.json", "my_photos", "--to", "boxes-csv").err
    short = replace(read_annotations("my_csv"), visibility=[1])
    del FORMATS["boxes-csv"]
    assert (
        "comes from the format boxes-csv" in cli("eval", "c.json", write(folder / "d.json", [])).err
    )
    widerperson.register_format(mine := sys.modules["my_benchmark"].BoxesCsv)
    monkeypatch.setattr(mine, "read_annotations", lambda *_: short)
    assert "a value for each box" in cli("stats", "my_csv").err


def test_the_recipes(run, folder):
    run("Recipes that need no code")
    averaged = saved("with_ema")
    name = "bbox_head.crowd_cls.weight"
    last = averaged["ema_state_dict"][f"module.{name}"]
    assert not torch.equal(averaged["state_dict"][name], last)
    plain, soft = (
        json.loads((folder / "work_dirs" / each / "result.json").read_text())
        for each in ("with_mosaic", "with_soft_nms/test_val")
    )
    assert soft["detections"] > plain["detections"]


def test_a_module_is_found_beside_a_config_in_another_folder(folder):
    (folder / "elsewhere").mkdir()
    load = "from widerperson.experiments import load_config; load_config('../with_my_loss.py')"
    done = python("-c", f"import sys; sys.path[0] = {str(ROOT)!r}; {load}", cwd="elsewhere")
    assert done.returncode == 0, done.stderr


def test_a_missing_module_or_format_says_where_it_was_sought(cli, folder):
    assert f"It is not in {folder}" in cli("stats", "my_csv", "--import", "absent").err
    assert "registered by an --import" in cli("stats", "my_csv").err


def test_the_official_formats_and_protocols_cannot_be_replaced():
    with pytest.raises(InputError, match="already named 'coco'"):
        widerperson.register_format(type("Mine", (widerperson.Format,), dict(name="coco")))
    with pytest.raises(InputError, match="already named 'Caltech'"):
        widerperson.register_protocol(widerperson.Protocol("Caltech", ()))
