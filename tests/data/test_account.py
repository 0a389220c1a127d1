"""What is counted and told of each input, and what is never taken for "nobody there"."""

import json
from unittest.mock import Mock

import pytest

from tests.builders import box, coco, counted, photo, release, write
from tests.data.formats import exports
from tests.data.formats.exports import EXPORTS
from widerperson import InputError, evaluate, read_annotations
from widerperson.data.formats import cvat
from widerperson.data.searching import find_splits

PERSON = (10, 10, 40, 100)


def notes(truth):
    return {text: count for text, count in truth.notes.items() if count}


def test_it_is_printed_once_and_kept_in_the_result(cli, tmp_path):
    boxes = [box(*PERSON), box(99, 0, 9, 9, iscrowd=1), box(0, 0, 9, 9, category_id=2)]
    truth = coco(tmp_path / "val.json", boxes, categories=("person", "car"))
    rows = [box(*PERSON, score=0.9), box(0, 0, 9, 9, category_id=2, score=0.5)]
    done = cli("eval", truth, write(tmp_path / "found.json", rows), "--json")
    assert done.err.count("1 images, 1 people, 1 ignored boxes, 50% ignored, 1 other objects.") == 1
    assert done.err.count("1 images, 1 detections.") == done.err.count("left out 1 detections") == 1
    account = json.loads(done.out)["account"]
    assert (account["annotations"]["people"], account["annotations"]["notes"]) == (1, [])
    assert [note["count"] for note in account["detections"]["notes"]] == [1]


def test_images_that_nobody_may_have_labelled_are_told(tmp_path, caplog):
    boxes = [box(*PERSON, image_id=number) for number in range(1, 5)]
    result = evaluate(coco(tmp_path / "result.json", boxes, 10), write(tmp_path / "a.json", []))
    assert result.account["annotations"].counts["images_with_no_box"] == 6
    assert "6 of 10 images have no box" in caplog.text


def test_a_benchmarks_empty_images_are_counted_and_not_doubted(tmp_path, caplog):
    read_annotations(release(tmp_path, {"1": [(1, 0, 0, 9, 9)], "2": []}))
    assert "have no box" not in caplog.text


def test_people_who_are_mostly_ignored_are_told(tmp_path, caplog):
    boxes = [box(x, 0, 9, 99, iscrowd=x > 0) for x in (0, 20, 40)]
    read_annotations(coco(tmp_path / "val.json", boxes))
    assert "2 boxes are ignored, and only 1 are people" in caplog.text


@pytest.mark.parametrize("frames", [range(1, 11), range(11, 21)])
def test_detections_for_half_a_video_are_told(tmp_path, caplog, frames):
    write(tmp_path / "gt/gt.txt", "".join(f"{n},1,51,11,40,100,1,1,1\n" for n in range(1, 21)))
    found = write(tmp_path / "out.txt", "".join(f"{n},1,51,11,40,100,0.9\n" for n in frames))
    result = evaluate(tmp_path, found)
    assert (result.missing_images, result.subsets["all"].recall_percent) == (10, 50)
    assert "10 of 20 images in a row have no detection" in caplog.text


def test_a_run_of_empty_detection_files_is_told_too(tmp_path, caplog):
    release(tmp_path, {str(n): [(1, 0, 0, 30, 70)] for n in range(10)})
    for n in range(10):
        write(tmp_path / f"found/{n}.txt", counted([(0, 0, 30, 70, 0.9)] * (n < 4)))
    assert evaluate(tmp_path, tmp_path / "found").missing_images == 0
    assert "6 of 10 images in a row" in caplog.text


def test_label_studios_unfinished_tasks_are_left_out_even_if_they_come_first(tmp_path):
    waiting = [exports.task(f"x{n}") | dict(meta="x" * 400) for n in range(200)]
    done = exports.task("a", dict(result=[exports.rectangle("person", PERSON)]))
    truth = read_annotations(write(tmp_path / "p.json", [*waiting, done]))
    assert (len(truth.images), list(notes(truth).values())) == (1, [200])


def test_cvats_file_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    EXPORTS["CVAT"](tmp_path)
    monkeypatch.setattr(cvat, "read_xml", spy := Mock(wraps=cvat.read_xml))
    assert [len(read_annotations(tmp_path, split).images) for split in ("train", "val")] == [3, 3]
    assert spy.call_count == 1
    file = tmp_path / "annotations.xml"
    write(file, file.read_text().replace('label="car"', 'label="person"'))
    assert read_annotations(tmp_path).roles.tolist() == [0] * 5


class TestLabelFilesThatAreLeftOver:
    @pytest.mark.parametrize(
        ("export", "file"),
        [
            ("Ultralytics", "labels/val/d.txt"),
            ("Ultralytics", "labels/val/night/d.txt"),
            ("Ultralytics", "labels/val/20240101_c.txt"),
            ("Ultralytics", "labels/val/a.jpg.txt"),
            ("Ultralytics with a list", "labels/val/d.txt"),
            ("Darknet", "obj_valid_data/d.txt"),
        ],
    )
    def test_yolo_refuses_them(self, tmp_path, export, file):
        EXPORTS[export](tmp_path)
        write(tmp_path / file, "1 0.5 0.5 0.1 0.1")
        with pytest.raises(InputError, match="1 label files are left over"):
            read_annotations(tmp_path)

    def test_notes_and_another_splits_labels_are_not_left_over(self, tmp_path):
        EXPORTS["Darknet"](tmp_path)
        photo(tmp_path / "obj_valid_data/d.jpg")
        write(tmp_path / "obj_valid_data/d.txt", "1 0.5 0.5 0.1 0.1")
        write(tmp_path / "obj_valid_data/README.txt", "2 days in May.")
        assert len(read_annotations(tmp_path).images) == 3

    def test_a_split_with_labels_alone_is_not_passed_over(self, tmp_path):
        exports.yolo(tmp_path / "images/train", tmp_path / "labels/train")
        write(tmp_path / "labels/val/d.txt", "1 0.5 0.5 0.1 0.1")
        assert set(find_splits(tmp_path)) == {"train", "val"}
        with pytest.raises(InputError, match="they are missing"):
            read_annotations(tmp_path)

    def test_one_is_never_given_to_two_images(self, tmp_path):
        EXPORTS["Ultralytics"](tmp_path)
        photo(tmp_path / "images/val/a.png")
        with pytest.raises(InputError, match=r"a\.txt: several images"):
            read_annotations(tmp_path)

    def test_those_that_no_list_names_are_told(self, tmp_path, caplog):
        release(tmp_path / "wider", {name: [(1, 0, 0, 9, 9)] for name in "123"})
        EXPORTS["Pascal VOC"](tmp_path / "voc")
        for folder, ids in (("wider", "12"), ("voc/VOC2007/ImageSets/Main", "ab")):
            write(tmp_path / folder / "val.txt", ids[0])
            write(tmp_path / folder / "train.txt", ids[1])
            read_annotations(tmp_path / folder.partition("/")[0])
        assert caplog.text.count("left out 1 label files that no split lists") == 2


class TestListsAreNeverPassedOver:
    @pytest.mark.parametrize(
        ("export", "file", "line"),
        [
            ("Pascal VOC with no lists", "ImageSets/{}.txt", "{}"),
            ("Pascal VOC with no lists", "ImageSets/Segmentation/{}.txt", "{}"),
            ("Pascal VOC with no lists", "{}.txt", "./JPEGImages/{0}.jpg ./Annotations/{0}.xml"),
            ("Label Studio's YOLO", "{}.txt", "./images/{}.jpg"),
            ("Label Studio's YOLO", "autosplit_{}.txt", "./images/{}.jpg"),
        ],
    )
    def test_they_divide_the_dataset(self, tmp_path, export, file, line):
        EXPORTS[export](tmp_path)
        for split, stems in (("train", "ac"), ("val", "b")):
            write(tmp_path / file.format(split), "\n".join(map(line.format, stems)))
        assert [len(read_annotations(tmp_path, s).images) for s in ("train", "val")] == [2, 1]

    @pytest.mark.parametrize("export", ["Label Studio's COCO", "CVAT"])
    def test_a_format_without_lists_refuses_them(self, tmp_path, export):
        EXPORTS[export](tmp_path)
        write(tmp_path / "val.txt", "b.jpg")
        with pytest.raises(InputError, match=r"val\.txt: lists a split"):
            read_annotations(tmp_path, "val")

    def test_an_emptied_list_does_not_mean_every_image(self, tmp_path):
        EXPORTS["Pascal VOC with no lists"](tmp_path)
        write(tmp_path / "ImageSets/Main/default.txt", "")
        with pytest.raises(InputError, match="lists no images"):
            read_annotations(tmp_path)

    def test_only_datumaro_lists_an_image_with_no_xml_file(self, tmp_path):
        EXPORTS["Pascal VOC"](tmp_path)
        (tmp_path / "VOC2007/Annotations/c.xml").unlink()
        truth = read_annotations(tmp_path)
        assert (len(truth.images), list(notes(truth).values())) == (3, [1])
        (tmp_path / "VOC2007/labelmap.txt").unlink()
        with pytest.raises(InputError, match="no XML file for c"):
            read_annotations(tmp_path)
