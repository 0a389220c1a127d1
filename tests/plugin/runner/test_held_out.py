"""No model is scored on an image that it was trained on."""

import json
import shutil

import numpy as np
import PIL.Image
import pytest
import torch
from mmengine.runner import Runner

from tests.builders import TINY, box, coco, counted, write
from widerperson import InputError, evaluate, experiments
from widerperson.data.conversion import convert
from widerperson.experiments import export, light, load_config, resolve_config

ONE_STEP = {"train_cfg.max_iters": 1}


@pytest.fixture
def data(scenes, tmp_path):
    return shutil.copytree(scenes, tmp_path / "data")


def copy(data, source, name, zoom=None):
    image, boxes = data / "Images" / f"{source}.jpg", data / "Annotations" / f"{source}.jpg.txt"
    rows = np.loadtxt(boxes, skiprows=1) * [1, *[zoom or 1] * 4]
    write(boxes.with_name(f"{name}.jpg.txt"), counted(rows.round().astype(int)))
    if not zoom:
        return shutil.copy(image, image.with_stem(name))
    with PIL.Image.open(image) as picture:
        size_wh = [round(zoom * side) for side in picture.size]
        return picture.resize(size_wh).save(image.with_stem(name), quality=60)


def test_an_image_that_is_listed_in_both_splits_is_refused(train, data):
    write(data / "train.txt", (data / "train.txt").read_text() + "val_0001\n")
    done = train(data_root=data)
    assert done.code == 1
    assert "1 of its 3 images (val_0001.jpg) are also training images" in done.err


def test_a_link_to_a_validation_image_is_that_image(train, data):
    (link := data / "Images" / "train_0000.jpg").unlink()
    link.symlink_to("val_0000.jpg")
    assert "are also training images" in train(data_root=data).err


def test_copies_of_validation_images_are_not_trained_on(train, data):
    copy(data, "val_0000", "train_0000")
    copy(data, "val_0001", "train_0001", zoom=0.75)
    # The same boxes on another picture are no copy.
    shutil.copy(data / "Annotations/val_0002.jpg.txt", data / "Annotations/train_0002.jpg.txt")
    done = train(data_root=data, options=ONE_STEP)
    assert "2 of its images (train_0000.jpg, train_0001.jpg) are copies" in done.err
    assert "Training on 4 images" in done.err
    assert "3 images" in done.out


def test_with_nothing_but_copies_to_train_on_there_is_no_score(train, data, tmp_path):
    copy(data, "val_0000", "train_0000")
    write(data / "train.txt", "train_0000\n")
    done = train(data_root=data, options=ONE_STEP)
    assert (done.code, done.out, "there is no score" in done.err) == (0, "", True)
    assert not (tmp_path / "run" / "result.json").exists()


@pytest.fixture
def undivided(data):
    """One list of all nine labelled photos, under a name that says nothing."""
    listed = "".join((data / f"{name}.txt").read_text() for name in ("train", "val"))
    for name in ("train", "val", "test"):
        (data / f"{name}.txt").unlink()
    ids = write(data / "all.txt", listed)
    convert(ids, data / "export.json", "coco")
    ids.unlink()
    return shutil.rmtree(data / "Annotations") or data


class TestOwnTrainingImages:
    @pytest.fixture
    def score(self, cli, tmp_path):
        final, place = tmp_path / "run" / "final.pth", ("--work-dir", tmp_path / "tests")
        return lambda *more, model=final: cli("test", model, *place, "--json", *more)

    def test_they_are_refused_wherever_they_lie_and_whatever_their_names(
        self, train, score, undivided, tmp_path
    ):
        assert "give --hold-out 0.2" in train(data_root=undivided, options=ONE_STEP).err
        assert "was trained on 9 of these 9 images" in score().err
        moved = undivided.rename(tmp_path / "moved")
        (moved / "Images/val_0000.jpg").rename(moved / "Images/other.jpg")
        write(file := moved / "export.json", file.read_text().replace("val_0000", "other"))
        place = ("--data-root", moved)
        for done in (score(*place), score(tmp_path / "run/final.pth", *place, model=TINY)):
            assert (done.code, done.out, "trained on 9 of these 9" in done.err) == (1, "", True)
        assert not (tmp_path / "tests").exists()
        with pytest.raises(InputError, match="trained on 9 of these 9"):
            light.sweep(
                tmp_path / "run/final.pth",
                moved,
                sensor="generic",
                limit=1,
                levels_e=[9],
                work_dir=tmp_path,
            )

    def test_asked_for_as_train_the_result_says_what_it_is(self, score, cli, trained, tmp_path):
        final = trained.folder / "final.pth"
        assert json.loads(score("--split", "train", model=final).out)["training_images"] == 6
        assert "training_images" not in json.loads(score(model=final).out)
        done = cli("test", final, "--split", "train", "--work-dir", tmp_path)
        assert "own training images" in " ".join(done.out.split())

    def test_an_export_remembers_them(self, score, trained, data, tmp_path):
        file = export(trained.folder / "final.pth", tmp_path / "people.onnx").file
        copy(data, "train_0003", "val_0001")
        assert "1 of these 3 images (val_0001.jpg)" in score("--data-root", data, model=file).err

    def test_a_fine_tuned_model_remembers_those_of_the_first(
        self, train, score, trained, data, scenes, tmp_path
    ):
        start = ONE_STEP | {"load_from": trained.folder / "final.pth"}
        write(data / "train.txt", "train_0000\n")
        write(data / "val.txt", "train_0001\n")
        assert "was trained on 1 of these 1" in train(data_root=data, options=start).err
        shutil.copy(scenes / "val.txt", data)
        assert train(data_root=data, options=start).code == 0
        done = score("--data-root", scenes, "--split", "train")
        assert json.loads(done.out)["training_images"] == 6

    def test_a_checkpoint_with_only_a_fingerprint_knows_its_whole_split(
        self, score, trained, data, tmp_path
    ):
        saved = torch.load(trained.folder / "final.pth")
        del saved["meta"]["training_images"]
        torch.save(saved, file := tmp_path / "earlier.pth")
        assert score("--data-root", data, model=file).code == 0
        shutil.copy(data / "train.txt", data / "val.txt")
        assert "trained on 6 of these 6" in score("--data-root", data, model=file).err

    def test_a_share_that_is_held_out_is_scored_by_train_test_and_eval_alike(
        self, train, score, undivided, tmp_path
    ):
        done = train("--hold-out", 0.3, data_root=undivided)
        assert ("Training on 6 images" in done.err, "3 images" in done.out) == (True, True)
        run = tmp_path / "run"
        trained = json.loads((run / "result.json").read_text())
        moved = undivided.rename(tmp_path / "moved")
        tested = json.loads(score("--data-root", moved).out)
        names = ("held_out.json", "detections.json")
        scored = evaluate(*(run / name for name in names)).to_dict()
        for other in (tested, scored):
            assert (other["images"], other["subsets"]) == (3, trained["subsets"])
        assert train("--resume", "--hold-out", 0.3, data_root=moved).code == 0
        assert "trained on other" in train("--resume", "--hold-out", 0.5, data_root=moved).err
        assert evaluate(*(tmp_path / "tests/test_val" / n for n in names)).images == 3
        assert json.loads(score("--data-root", moved, "--split", "train").out)["images"] == 6

    def test_an_earlier_checkpoint_knows_each_image_of_the_dataset_that_it_names(
        self, train, score, undivided, tmp_path
    ):
        train(data_root=undivided, options=ONE_STEP)
        saved = torch.load(tmp_path / "run/final.pth")
        del saved["meta"]["training_images"]
        torch.save(saved, earlier := tmp_path / "earlier.pth")
        content = json.loads((undivided / "export.json").read_text())
        content["annotations"].pop()
        write(undivided / "export.json", content)
        assert "trained on 9 of these 9" in score(model=earlier).err
        flags, start = ("--overwrite", "--hold-out", 0.3), {"load_from": earlier}
        assert "trained on 3 of these 3" in train(*flags, data_root=undivided, options=start).err

    def test_those_of_mmdets_own_dataset_are_remembered_too(self, score, undivided, tmp_path):
        content = json.loads((undivided / "export.json").read_text())
        content["images"] = [dict(each, width=512, height=384) for each in content["images"]]
        write(undivided / "export.json", content)
        config = load_config(TINY, ONE_STEP, data_root=undivided)
        config.train_dataloader.dataset = dict(
            type="CocoDataset",
            data_root=str(undivided),
            ann_file="export.json",
            data_prefix=dict(img=""),
            metainfo=dict(classes=("pedestrian",)),
            pipeline=config.train_dataloader.dataset.pipeline,
        )
        config.update(val_dataloader=None, val_cfg=None, val_evaluator=None)
        experiments.train(config, work_dir=tmp_path / "run")
        assert "trained on 9 of these 9" in score("--data-root", undivided).err

    def test_a_runner_does_not_test_on_what_it_has_just_trained_on(self, undivided, tmp_path):
        runner = Runner.from_cfg(
            resolve_config(TINY, ONE_STEP, data_root=undivided, work_dir=tmp_path)
        )
        runner.train()
        with pytest.raises(InputError, match="trained on 9 of these 9"):
            runner.test()


def test_the_config_of_an_unscored_run_scores_a_later_one(train, undivided, tmp_path):
    train(data_root=undivided, options=ONE_STEP)
    config = shutil.copy(tmp_path / "run/resolved_config.py", tmp_path / "saved.py")
    done = train("--overwrite", "--hold-out", 0.3, config=config, data_root=undivided)
    assert "3 images" in done.out


def test_nothing_is_held_out_from_a_dataset_that_has_a_val_split(train):
    assert "has a val split of its own" in train("--hold-out", 0.3).err


def test_a_checkpoint_is_scored_on_the_category_that_it_learnt(train, cli, scenes, tmp_path):
    for split in ("train", "val"):
        boxes = [box(9, 9, 30, 70), box(50, 9, 30, 70, category_id=2), box(9, 9, 20, 60)]
        coco(tmp_path / split / "_annotations.coco.json", boxes, 1, ("person", "worker"))
        shutil.copy(scenes / "Images" / f"{split}_0000.jpg", tmp_path / split / "photo1.jpg")
    assert train("--person-category", "worker", data_root=tmp_path, options=ONE_STEP).code == 0
    test = ("test", tmp_path / "run/final.pth", "--work-dir", tmp_path / "run", "--json")
    assert json.loads(cli(*test).out)["subsets"]["all"]["targets"] == 1
    assert cli(*test, "--data-root", scenes).code == 0
