import json
import shutil
from itertools import count
from pathlib import Path

import pytest
from pycocotools.coco import COCO

from tests.builders import box, citypersons, coco, counted, release, seq_video, vbb, write
from widerperson import InputError, convert, evaluate, read_annotations, read_detections
from widerperson.data.images import check_images, read_rgb

BOX = (100, 100, 41, 100)
NAME = "lindau_000000_000019_leftImg8bit.png"


@pytest.fixture
def videos(tmp_path):
    objects = {29: [("person", BOX), ("people", (300, 9, 99, 99)), ("person-fa", (9, 9, 41, 99))]}
    vbb(tmp_path / "caltech" / "annotations" / "set06" / "V000.vbb", objects)
    vbb(tmp_path / "caltech" / "annotations" / "set07" / "V000.vbb", {29: [("person", BOX)]}, 30)
    write(tmp_path / "res" / "set06" / "V000.txt", "30 100 100 41 100 0.5\n60 9 9 41 100 0.25\n")
    return tmp_path / "caltech"


def columns(truth):
    names = [truth.class_names[number] for number in truth.class_ids]
    return names, *(c.tolist() for c in (truth.boxes_xyxy, truth.roles, truth.visibility))


def test_every_format_keeps_its_classes_and_flags_in_coco(cli, videos, tmp_path):
    rows = [(c, 5, 5, 20, 50, 0, 5, 5, 10, 50) for c in range(6)]
    people = [dict(tag=tag, fbox=BOX, vbox=BOX) for tag in ("person", "mask")]
    sources = [
        videos,
        citypersons(tmp_path / "anno_val.mat", {NAME: rows}),
        write(tmp_path / "val.odgt", dict(ID="1,a", gtboxes=people)),
        release(tmp_path / "wider", {"000041": [(c, 0, 0, 9, 30) for c in range(1, 6)]}),
    ]
    for at, source in enumerate(sources):
        assert cli("convert", source, file := tmp_path / f"{at}.json", "--to", "coco").code == 0
        assert columns(read_annotations(file)) == columns(read_annotations(source))
        assert all(isinstance(image_id, int) for image_id in COCO(file).getImgIds())


def test_caltech_scores_the_same_through_coco_and_back(videos, tmp_path):
    truth, found, back = tmp_path / "test.json", tmp_path / "found.json", tmp_path / "back"
    convert(videos, truth, "coco")
    convert(tmp_path / "res", found, "coco", truth=videos)
    convert(found, back, "caltech", truth=truth)
    original = evaluate(videos, tmp_path / "res").subsets
    assert original["near"].mr_percent == pytest.approx(50)
    assert evaluate(truth, found, protocol="caltech").subsets == original
    assert evaluate(truth, tmp_path / "res", protocol="caltech").subsets == original
    assert evaluate(videos, found).subsets == original
    original_text = (tmp_path / "res" / "set06" / "V000.txt").read_text()
    assert (back / "set06" / "V000.txt").read_text() == original_text
    assert (back / "set07" / "V000.txt").read_text() == ""


def test_a_conversion_in_the_datasets_folder_never_stands_in_for_it(videos, tmp_path, caplog):
    city = citypersons(tmp_path / "city" / "anno_train.mat", {NAME: []}).parent
    for root, split, own in ((videos, "test", "caltech"), (city, "train", "citypersons")):
        convert(root, root / f"{split}.json", "coco", split=split)
        assert read_annotations(root, split).format == own
        assert f"To read {split}.json instead" in caplog.text
    assert evaluate(videos / "test.json", tmp_path / "res").protocol == "caltech"


def test_caltech_becomes_a_release_less_its_other_objects(videos, tmp_path, caplog):
    convert(videos, tmp_path / "any.json", "coco")
    convert(tmp_path / "any.json", tmp_path / "out", "widerperson", split="val")
    assert read_annotations(tmp_path / "out").class_ids.tolist() == [1, 5, 1]
    assert "Left out 1 boxes" in caplog.text


def test_a_submission_has_a_padded_file_for_every_image(tmp_path):
    truth = release(tmp_path / "wider", {"000041": [], "000042": []})
    found = write(tmp_path / "found.json", [box(1, 2, 3, 4, image_id=41, score=0.5)])
    convert(found, tmp_path / "with", "widerperson", truth=truth)
    convert(found, tmp_path / "without.zip", "widerperson")
    assert (tmp_path / "with" / "000041.txt").read_text() == "1\n1 2 4 6 0.5\n"
    assert (tmp_path / "with" / "000042.txt").read_text() == "0\n"
    assert read_detections(tmp_path / "without.zip").image_ids == ("000041",)
    write(tmp_path / "with" / "args.json", {})
    convert(tmp_path / "with", tmp_path / "again.json", "coco")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(found.read_text())


def test_citypersons_results_are_numbered_by_the_truth(cli, tmp_path):
    truth = citypersons(tmp_path / "anno_val.mat", {NAME.replace("19", "20"): [], NAME: []})
    found = write(tmp_path / "found.json", [box(1, 2, 3, 4, image_id=NAME, score=0.5)])
    command = ("convert", found, tmp_path / "out.json", "--to", "citypersons")
    assert "--truth" in cli(*command).err
    assert cli(*command, "--truth", truth).code == 0
    assert json.loads((tmp_path / "out.json").read_text())[0]["image_id"] == 2


def test_annotations_become_a_release_whose_splits_share_a_folder(tmp_path):
    boxes = [box(0, 0, 9, 30), box(0, 0, 9, 30, iscrowd=1)]
    convert(coco(tmp_path / "train.json", boxes), tmp_path / "out", "widerperson")
    convert(citypersons(tmp_path / "anno_val.mat", {NAME: []}), tmp_path / "out", "widerperson")
    assert read_annotations(tmp_path / "out", "train").class_ids.tolist() == [1, 4]
    assert len(read_annotations(tmp_path / "out", "val").images) == 1


def test_frames_and_coco_make_a_custom_dataset(videos, tmp_path):
    seq_video(videos / "set06" / "V000.seq", 60)
    video = seq_video(videos / "set07" / "V000.seq", 30)
    convert(videos, tmp_path / "out", "frames")
    convert(videos, tmp_path / "out" / "test.json", "coco")
    assert check_images(read_annotations(tmp_path / "out", "test")) == [(640, 480)] * 3
    assert convert(video, tmp_path / "out", "frames") == "30 frames"
    assert read_rgb(tmp_path / "out" / "set07_V000_I00012.jpg")[0, 0, 0] == 12


@pytest.mark.parametrize(
    ("source", "dest", "to", "has_train"),
    [
        *(("in/val.json", "out", to, has) for to in ("widerperson", "yolo") for has in (0, 1)),
        ("in/val.json", "out.json", "coco", False),
        ("found.json", "out", "widerperson", False),
        ("found.json", "out.zip", "yolo", False),
    ],
)
def test_a_conversion_that_is_killed_at_any_step_finishes_when_repeated(
    tmp_path, monkeypatch, source, dest, to, has_train
):
    truth = coco(tmp_path / "in" / "val.json", [box(0, 0, 9, 30)], 2, size_wh=(64, 48))
    write(tmp_path / "found.json", [box(0, 0, 9, 30, score=1)])
    (start := tmp_path / "start").mkdir()
    if has_train:
        image = dict(id=1, file_name="other.jpg", width=64, height=48)
        train = dict(images=[image], annotations=[box(0, 0, 9, 30)])
        convert(write(tmp_path / "train.json", train), start / dest, to)

    def finished(folder):
        convert(tmp_path / source, folder / dest, to, truth=source == "found.json" and truth)
        files = filter(Path.is_file, folder.rglob("*"))
        return {f.relative_to(folder): f.suffix == ".zip" or f.read_bytes() for f in files}

    rename, steps = Path.replace, count()

    def keep_what_a_kill_would_leave(path, target):
        shutil.copytree(start, tmp_path / "killed" / str(next(steps)))
        rename(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", keep_what_a_kill_would_leave)
        wanted = finished(start)
    assert [finished(each) for each in (tmp_path / "killed").iterdir()] == [wanted] * next(steps)


@pytest.mark.parametrize("to", ["widerperson", "yolo"])
@pytest.mark.parametrize("people", [0, 1])
def test_a_split_is_never_mixed_with_other_files_of_its_names(tmp_path, to, people):
    theirs = [
        write(tmp_path / "out" / name, "1")
        for name in ("Annotations/photo1.jpg.txt", "labels/val/a.txt")
    ]
    source = coco(tmp_path / "val.json", [box(0, 0, 9, 30)] * people, size_wh=(64, 48))
    with pytest.raises(InputError, match="already has"):
        convert(source, tmp_path / "out", to)
    assert sorted(filter(Path.is_file, (tmp_path / "out").rglob("*"))) == theirs


@pytest.mark.parametrize(
    ("source", "dest", "to", "message"),
    [
        ("wider", "kept.json", "coco", "already exists"),
        ("wider", "wider", "widerperson", "already has val.txt"),
        ("found", "wider", "widerperson", "not empty"),
        ("wider", "out", "caltech", "cannot be written in the caltech"),
        ("wider", "out", "coco", "must end in .json"),
        ("wider", "out.zip", "widerperson", "a folder"),
        ("found", "out", "caltech", "not a Caltech frame"),
        ("wider", "out", "frames", "no .seq video"),
        ("wider", "out", "kitti", "No format is named"),
    ],
)
def test_a_refusal_changes_nothing(cli, tmp_path, source, dest, to, message):
    release(tmp_path / "wider", {"1": [(1, 0, 0, 9, 30)]})
    write(tmp_path / "found" / "1.txt", counted([]))
    write(tmp_path / "kept.json", "mine")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before, done = files(), cli("convert", tmp_path / source, tmp_path / dest, "--to", to)
    assert (done.code, files()) == (1, before)
    assert message in done.err
