import json

import pytest
from pycocotools.coco import COCO

from tests.builders import box, coco, release, write
from widerperson import Detections, InputError, read_annotations, read_detections
from widerperson import write as write_as
from widerperson.data import Role


@pytest.fixture
def file(tmp_path):
    return tmp_path / "val.json"


def test_either_flag_marks_an_ignore_region_and_other_objects_are_background(file):
    boxes = [
        box(1, 2, 3, 4, category_id=2),
        box(1, 2, 3, 4, category_id=2, iscrowd=1),
        box(1, 2, 3, 4, category_id=2, ignore=True),
        box(1, 2, 3, 4, category_id=1),
        box(1, 2, 3, 4, category_id=1, iscrowd=1),
        box(1, 2, 3, 4, category_id=3, iscrowd=1),
    ]
    truth = read_annotations(coco(file, boxes, categories=("orange", "Person", "crowd")))
    person, ignore, background = Role
    assert truth.roles.tolist() == [person, ignore, ignore, background, background, ignore]
    assert truth.boxes_xyxy[0].tolist() == [1, 2, 4, 6]


def test_visibility_is_given_derived_or_one(file):
    boxes = [box(0, 0, 4, 10, vis_ratio=0.3), box(0, 0, 4, 10, vis_bbox=[0, 0, 4, 5])]
    truth = read_annotations(coco(file, [*boxes, box(0, 0, 4, 10)]))
    assert truth.visibility.tolist() == [0.3, 0.5, 1]


def test_people_under_an_unusual_name_must_be_named(file):
    coco(file, [box(1, 2, 3, 4), box(1, 2, 3, 4, category_id=2)], categories=("van", "worker"))
    with pytest.raises(InputError, match=r"1 'van', 2 'worker'.*--person-category"):
        read_annotations(file)
    truth = read_annotations(file, person_category="worker")
    assert truth.roles.tolist() == [Role.BACKGROUND, Role.PERSON]


def test_two_categories_of_people_are_ambiguous_unless_one_is_unused(file):
    names = ("pedestrian", "person")
    assert (
        read_annotations(coco(file, [box(1, 2, 3, 4, category_id=2)], 1, names)).person_class == 2
    )
    coco(file, [box(1, 2, 3, 4), box(1, 2, 3, 4, category_id=2)], 1, names)
    with pytest.raises(InputError, match="several categories"):
        read_annotations(file)


def test_a_byte_order_mark_and_numbers_in_quotes_change_nothing(file):
    clean = read_annotations(coco(file, [box(1, 2, 3, 4)])).sha256()
    coco(file, [box("1", "2.0", 3, 4, image_id="001", category_id=1.0, iscrowd="0")])
    content = json.loads(file.read_text())
    content["images"][0]["id"] = "1"
    write(file, "\ufeff" + json.dumps(content, indent=1).replace("\n", "\r\n"))
    assert read_annotations(file).sha256() == clean


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (box(1, 2, 3), "four finite numbers"),
        (box(1, 2, float("nan"), 4), "four finite numbers"),
        (box(1, 2, -3, 4), "no negative size"),
        (box(1, 2, 3, 4, image_id=9), "id of one of the images; found 9"),
        (box(1, 2, 3, 4, category_id=9), "one of the categories"),
        (box(1, 2, 3, 4, ignore="maybe"), "whole number"),
        (dict(image_id=1, bbox=[1, 2, 3, 4], label=2), "category_id.*found nothing"),
        ("text", "expected an object"),
    ],
)
def test_a_bad_annotation_is_named_by_its_position(file, bad, message):
    with pytest.raises(InputError, match=rf"val.json, annotations\[1\].*{message}"):
        read_annotations(coco(file, [box(1, 2, 3, 4), bad]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n"images": [', "line 2, column 12: not valid JSON"),
        ("[]", "the truth comes first"),
        ({"images": []}, "lists no images"),
        ({"images": [{"id": 1}, {"id": 1}]}, "several images have the id 1"),
    ],
)
def test_a_bad_file_names_the_cause(file, content, message):
    with pytest.raises(InputError, match=message):
        read_annotations(write(file, content))


def test_a_release_written_as_coco_keeps_classes_and_roles(tmp_path, file):
    rows = [(number, 10, 20, 30.5, 70) for number in range(1, 6)]
    truth = read_annotations(release(tmp_path / "release", {"000041": rows}))
    write_as(truth, file, "coco")
    again = read_annotations(file)
    for column in ("boxes_xyxy", "class_ids", "roles"):
        assert getattr(again, column).tolist() == getattr(truth, column).tolist()
    assert COCO(file).getAnnIds(imgIds=41, iscrowd=False) == [1]


def test_a_crowd_of_other_objects_is_still_one_when_written_again(tmp_path, file):
    cars = [box(0, 0, 9, 9, category_id=2, iscrowd=flag) for flag in (0, 1)]
    truth = read_annotations(coco(file, [box(1, 2, 3, 4), *cars], categories=("person", "car")))
    write_as(truth, tmp_path / "again.json", "coco")
    again = read_annotations(tmp_path / "again.json")
    assert again.is_ignored_in_any_class().tolist() == [False, False, True]
    assert again.roles.tolist() == [Role.PERSON, Role.BACKGROUND, Role.BACKGROUND]


def test_leftovers_of_another_layout_do_not_hide_the_json(file, tmp_path):
    write(tmp_path / "Annotations" / "1.xml", "")
    write(tmp_path / "val.txt", "1")
    coco(file, [])
    assert read_annotations(tmp_path).format == "coco"


def test_results_read_back_as_written(tmp_path):
    found = Detections.from_images({"a.jpg": [[1, 2, 4, 6.5, 0.5]]})
    write_as(found, tmp_path / "found.json", "coco")
    assert read_detections(tmp_path / "found.json").by_image()["a.jpg"].tolist() == [
        [1, 2, 4, 6.5, 0.5]
    ]


def test_results_files_that_were_joined_are_all_read(tmp_path):
    parts = [json.dumps(dict(annotations=[box(0, 0, 1, 1, score=score)])) for score in (0.9, 0.8)]
    found = read_detections(write(tmp_path / "found.json", "\n".join(parts)))
    assert found.scores.tolist() == [0.9, 0.8]


class TestCategoriesOfResults:
    @pytest.fixture
    def results(self, tmp_path):
        boxes = [box(0, 0, 1, 1, score=0.1), box(0, 0, 1, 1, category_id=2, score=0.2)]
        return write(tmp_path / "found.json", boxes)

    def test_the_truth_says_which_are_people_and_the_rest_are_counted(self, results, file, caplog):
        truth = read_annotations(coco(file, [], categories=("car", "person")))
        assert read_detections(results, truth).scores.tolist() == [0.2]
        assert "left out 1 detections" in caplog.text

    def test_ids_that_the_truth_does_not_define_are_never_guessed(self, results, file):
        for truth in (None, read_annotations(coco(file, []))):
            with pytest.raises(InputError, match=r"several categories.*\(1, 2\)"):
                read_detections(results, truth)
        assert read_detections(results, category_id=1).scores.tolist() == [0.1]

    def test_results_with_no_people_are_a_mismatch(self, results, file):
        truth = read_annotations(coco(file, [], categories=("car", "bus", "person")))
        with pytest.raises(InputError, match="people are category 3"):
            read_detections(results, truth)


def test_a_result_without_a_score_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'found.json\[0\]: "score" must be a finite number'):
        read_detections(write(tmp_path / "found.json", [box(0, 0, 1, 1)]))
