"""Datasets as labelling tools export them, and detections as YOLO and trackers save them."""

import shutil

import numpy as np
import pytest

from tests.builders import photo, release, write
from tests.data.formats import exports
from tests.data.formats.exports import EXPORTS, FOUND, SIZE_WH
from widerperson import (
    InputError,
    convert,
    evaluate,
    read_annotations,
    read_detections,
)
from widerperson.data import Role
from widerperson.data.images import check_images
from widerperson.data.searching import find_splits, is_one_split

PEOPLE = [[10, 31, 30, 81], [100, 20, 141, 120], [200, 100, 212, 130], [0, 0, 60, 210]]
# Of three reasonable people, one is found before any false alarm and another after two. The
# ninth of the references is the only one past 2/3 of a false alarm for each image.
MR_PERCENT = 100 * ((2 / 3) ** 8 * (1 / 3)) ** (1 / 9)


def people(truth):
    return truth.boxes_xyxy[truth.roles == Role.PERSON].round(6).tolist()


def mr(truth, found, **settings):
    return evaluate(truth, found, **settings).subsets["reasonable"].mr_percent


def yolo_results(folder, *further, number=0):
    for stem, own in FOUND.items():
        rows = (exports.yolo_row(number, xywh, score, *further) for xywh, score in own)
        write(folder / f"{stem}.txt", "".join(rows))
    return folder


@pytest.fixture
def export(tmp_path):
    def made(name):
        EXPORTS[name](tmp_path / "data")
        return tmp_path / "data"

    return made


@pytest.mark.parametrize("name", EXPORTS)
class TestEveryExport:
    def test_it_has_the_same_people_images_and_mr(self, export, tmp_path, name):
        truth = read_annotations(root := export(name))
        assert people(truth) == PEOPLE
        assert np.count_nonzero(truth.roles == Role.BACKGROUND) == 1
        assert check_images(truth) == [SIZE_WH] * 3
        found = yolo_results(tmp_path / "labels", number=truth.person_class)
        assert mr(root, found) == pytest.approx(MR_PERCENT)

    def test_its_images_may_lie_elsewhere(self, export, tmp_path, name):
        root = export(name)
        folder = (truth := read_annotations(root)).image_path(truth.images[0]).parent
        (elsewhere := tmp_path / "disk" / "photos").mkdir(parents=True)
        for file in folder.glob("*.jpg"):
            shutil.move(file, elsewhere)
        moved = read_annotations(root, images=elsewhere)
        assert [moved.image_path(each) for each in moved.images] == sorted(elsewhere.iterdir())
        assert moved.sha256() == truth.sha256()

    @pytest.mark.parametrize("to", ["yolo", "coco"])
    def test_it_converts(self, export, tmp_path, name, to):
        convert(export(name), out := tmp_path / ("out" if to == "yolo" else "out.json"), to)
        assert people(read_annotations(out)) == PEOPLE


class TestSplits:
    def test_each_has_its_own_images_although_their_names_are_the_same(self, tmp_path):
        for split in ("train2017", "val2017"):
            exports.coco(tmp_path / f"annotations/instances_{split}.json", tmp_path / split)
        write(tmp_path / "annotations/captions_val2017.json", dict(images=[]))
        assert set(find_splits(tmp_path)) == {"train", "val"}
        for split in ("train", "val", "valid"):
            truth = read_annotations(tmp_path, split)
            assert truth.image_path(truth.images[0]) == tmp_path / f"{truth.split}2017/a.jpg"

    def test_two_years_are_not_guessed_between(self, tmp_path):
        for split in ("val2014", "val2017"):
            exports.coco(tmp_path / f"annotations/instances_{split}.json", tmp_path / split)
        with pytest.raises(InputError, match="only val2014, val2017"):
            read_annotations(tmp_path)
        assert read_annotations(tmp_path, "val2014").split == "val2014"

    def test_a_dataset_that_is_not_divided_is_any_split(self, export):
        assert is_one_split(root := export("CVAT"))
        assert [read_annotations(root, name).split for name in ("train", "val")] == ["train", "val"]

    def test_a_lone_training_split_is_never_scored_as_val(self, tmp_path):
        exports.coco(tmp_path / "annotations/instances_Train.json", tmp_path / "images")
        assert is_one_split(tmp_path)
        with pytest.raises(InputError, match="no 'val' split, only train"):
            read_annotations(tmp_path)

    def test_coco_wins_over_yolo_beside_it_as_it_holds_ignore_regions(self, export):
        exports.coco((root := export("Ultralytics")) / "val.json", root / "images/val")
        assert read_annotations(root).format == "coco"

    def test_any_other_name_is_found_when_it_is_asked_for(self, tmp_path):
        for name in ("val", "val_half"):
            exports.coco(tmp_path / f"annotations/{name}.json", tmp_path / "images")
        exports.mot(tmp_path / "train1" / "dance")
        assert read_annotations(tmp_path, "val_half").source.stem == "val_half"
        assert read_annotations(tmp_path, "train1").format == "mot"

    def test_vocs_folders_for_splits_stay_apart(self, tmp_path):
        for split in ("train", "val"):
            exports.voc(tmp_path / "Annotations" / split, tmp_path / "JPEGImages" / split)
        truth = read_annotations(tmp_path)
        assert [truth.image_path(each).parent.name for each in truth.images] == ["val"] * 3

    def test_an_export_is_not_passed_over_for_an_older_one_above_it(self, export, tmp_path):
        EXPORTS["Roboflow's YOLO"](tmp_path)
        truth = read_annotations(root := export("Roboflow's YOLO"))
        assert truth.image_path(truth.images[0]).is_relative_to(root)

    def test_one_folder_of_all_the_images_is_refused_for_yolo(self, export, tmp_path):
        write((root := export("Ultralytics")) / "labels/train/c.txt", "1 0.5 0.5 0.1 0.1")
        with pytest.raises(InputError, match="not in the val split"):
            read_annotations(root, images=shutil.move(root / "images/val", tmp_path / "photos"))

    def test_a_folder_in_no_format_is_described(self, tmp_path):
        exports.photos(tmp_path / "day")
        write(tmp_path / "boxes.csv", "a.jpg,1,2,3,4\n")
        with pytest.raises(InputError, match=r"holds boxes.csv, day/\. Expected"):
            read_annotations(tmp_path)

    def test_the_given_images_are_never_passed_over_for_the_datasets_own(self, tmp_path):
        release(tmp_path, {"1": [(1, 0, 0, 9, 9)]}, size_wh=(20, 20))
        dark = photo(tmp_path / "Dark" / "1.jpg")
        (tmp_path / "Empty").mkdir()
        with pytest.raises(InputError, match="holds no image"):
            read_annotations(tmp_path, images=tmp_path / "Empty")
        truth = read_annotations(tmp_path, images=dark.parent)
        assert truth.image_path(truth.images[0]) == dark


class TestWhichClassIsPeople:
    def read(self, tmp_path, used, *categories):
        listed = [dict(id=at, name=n, supercategory=s) for at, (n, s) in enumerate(categories)]
        boxes = [dict(image_id=1, category_id=c, bbox=[9 * c, 0, 5, 9]) for c in used]
        content = dict(images=[dict(id=1)], categories=listed, annotations=boxes)
        return read_annotations(write(tmp_path / "val.json", content)).roles.tolist()

    def test_roboflows_parent_is_never_people(self, tmp_path):
        parent = ("persons", "none")
        assert self.read(tmp_path, [1], parent, ("0", "persons")) == [Role.PERSON]
        with pytest.raises(InputError, match="--person-category"):
            self.read(tmp_path, [1, 2], parent, ("man", "persons"), ("woman", "persons"))

    def test_beside_pedestrian_people_are_ignored_in_every_split(self, tmp_path):
        visdrone = (("pedestrian", ""), ("people", ""))
        assert self.read(tmp_path, [0, 1], *visdrone) == [Role.PERSON, Role.IGNORE]
        assert self.read(tmp_path, [1], *visdrone) == [Role.IGNORE]


class TestYolo:
    @pytest.fixture
    def with_label(self, export):
        def read(text):
            write((root := export("Ultralytics")) / "labels/val/c.txt", text)
            return read_annotations(root / "people.yaml")

        return read

    @pytest.mark.parametrize("row", ["1 0.1 0.1 0.3 0.1 0.2 0.5", "1.0 0.2 0.3 0.2 0.4 17"])
    def test_a_polygon_or_a_tracked_box_gives_its_box(self, with_label, row):
        assert people(with_label(row))[-1] == [30, 21, 90, 105]

    def test_keypoints_are_no_polygon(self, tmp_path):
        photo(tmp_path / "images/val/a.jpg", SIZE_WH)
        write(tmp_path / "labels/val/a.txt", "0 0.2 0.3 0.2 0.4 0.9 0.9 0.8 0.8")
        write(tmp_path / "data.yaml", "val: images/val\nkpt_shape: [2, 2]\nnames: [person]")
        assert people(read_annotations(tmp_path)) == [[30, 21, 90, 105]]

    @pytest.mark.parametrize(
        ("row", "cause"),
        [
            ("1 50 60 20 40", "not pixels"),
            ("2 0.2 0.3 0.2 0.4", "only 2 are named"),
            ("1 0.2 0.3 0.2 0.4 0.9", "these are detections"),
            ("1 0,2 0,3 0,2 0,4", "not a comma"),
            ("1 0.2 0.3 -0.2 0.4", "negative size"),
            ("1 0.2 nan 0.2 0.4", "fractions"),
            ("person 0.2 0.3 0.2 0.4", "expected 5 numbers"),
        ],
    )
    def test_a_bad_row_is_named(self, with_label, row, cause):
        with pytest.raises(InputError, match=rf"c.txt, line 2: .*{cause}"):
            with_label(f"\n{row}")

    def test_labels_that_are_all_missing_do_not_mean_nobody(self, export):
        shutil.rmtree((root := export("Ultralytics")) / "labels")
        with pytest.raises(InputError, match=r"no image .* has a label file"):
            read_annotations(root)

    def test_writing_counts_what_it_cannot_hold_and_takes_a_second_split(self, cli, tmp_path):
        rows = [(1, 10, 10, 70, 40), (4, 0, 0, 9, 9), (5, 0, 0, 20, 20)]
        for split, name in (("train", "1"), ("val", "2")):
            source = release(tmp_path / "wider", {name: rows}, split, (60, 50))
            done = cli("convert", source, tmp_path / "yolo", "--to", "yolo", "--split", split)
            assert "Left out 2 ignore regions" in done.err
            assert "Clipped 1 people" in done.err
            assert people(read_annotations(tmp_path / "yolo", split)) == [[10, 10, 60, 40]]
        assert "already has" in cli("convert", source, tmp_path / "yolo", "--to", "yolo").err

    def test_detections_convert_both_ways(self, export, tmp_path):
        root, found = export("COCO 2017"), yolo_results(tmp_path / "labels", 7, number=1)
        convert(found, tmp_path / "found.json", "coco", truth=root)
        convert(tmp_path / "found.json", tmp_path / "again.zip", "yolo", truth=root)
        assert mr(root, tmp_path / "again.zip") == pytest.approx(MR_PERCENT)

    @pytest.mark.parametrize("row", ["0 0.2 0.3 0.2 0.4", "0 0.2 0.3 0.2 0.4 12"])
    def test_detections_with_no_score_are_refused(self, export, tmp_path, row):
        with pytest.raises(InputError, match="save_conf=True"):
            mr(export("COCO 2017"), write(tmp_path / "labels/a.txt", row).parent)

    def test_its_class_numbers_are_not_taken_for_cocos(self, export, tmp_path):
        found = yolo_results(tmp_path / "labels")
        write(found / "c.txt", exports.yolo_row(1, (50, 50, 30, 70), 0.6))
        with pytest.raises(InputError, match="--category-id"):
            mr(root := export("COCO 2017"), found)
        assert mr(root, found, category_id=0) < MR_PERCENT


class TestPascalVoc:
    def test_difficult_is_ignored_and_a_part_is_nobody(self, export):
        hand = exports.voc_object("hand", (1, 1, 5, 5)).replace("object", "part")
        objects = exports.voc_object("person", (0, 0, 9, 9), f"<difficult>1</difficult>{hand}")
        root = export("Pascal VOC with no lists")
        write(root / "Annotations/c.xml", f"<annotation>{objects}</annotation>")
        truth = read_annotations(root)
        assert (truth.boxes_xyxy[-1].tolist(), truth.roles[-1]) == ([0, 0, 9, 9], Role.IGNORE)
        assert len(truth.roles) == 6

    def test_images_with_no_file_are_counted(self, export, caplog):
        ((root := export("Roboflow's VOC")) / "valid/c.xml").unlink()
        assert len(read_annotations(root).images) == 2
        assert "left out 1 images that have no XML file (c.jpg)" in caplog.text

    def test_between_two_cameras_the_user_chooses(self, export, caplog):
        exports.photos((root := export("Pascal VOC with no lists")) / "infrared")
        with pytest.raises(InputError, match="no such image"):
            check_images(read_annotations(root))
        assert "--images" in caplog.text
        truth = read_annotations(root, images=root / "day")
        assert truth.image_path(truth.images[0]) == root / "day/street/a.jpg"

    @pytest.mark.parametrize(
        ("content", "cause"),
        [
            ("<annotation><object>", "not valid XML"),
            (
                "<annotation><object><name>a</name></object></annotation>",
                "object 1: has no <bndbox>",
            ),
        ],
    )
    def test_a_bad_file_is_named(self, export, content, cause):
        write((root := export("Pascal VOC")) / "VOC2007/Annotations/c.xml", content)
        with pytest.raises(InputError, match=rf"c.xml.*{cause}"):
            read_annotations(root)


class TestLabellingTools:
    def test_a_cvat_project_has_splits_turned_boxes_and_polygons(self, tmp_path):
        turned = '<box label="person" xtl="0" ytl="20" xbr="60" ybr="40" rotation="90"/>'
        polygon = '<polygon label="person" points="5,6;30,9;7,80"/>'
        image = '<image name="a.jpg" subset="{}" width="99" height="99">{}</image>'
        images = image.format("Train", turned) + image.format("Validation", polygon)
        write(tmp_path / "annotations.xml", f"<annotations>{images}</annotations>")
        assert people(read_annotations(tmp_path, "train")) == [[20, 0, 40, 60]]
        assert people(read_annotations(tmp_path)) == [[5, 6, 30, 80]]

    def test_a_videos_frames_are_found_with_no_suffix(self, export):
        file = export("CVAT") / "annotations.xml"
        write(file, file.read_text().replace(".jpg", ""))
        assert check_images(read_annotations(file)) == [SIZE_WH] * 3

    def test_yolo_labels_keep_label_studios_prefix_and_photos_need_not(self, export):
        for file in list((root := export("Label Studio's YOLO")).glob("labels/*")):
            file.rename(file.with_name(f"0a1b2c3d-{file.name}"))
        assert people(read_annotations(root)) == PEOPLE

    def test_label_studio_gives_one_annotation_of_each_finished_task(self, tmp_path):
        turned = dict(result=[exports.rectangle("person", (60, 30, 60, 21), rotation=90)])
        other = dict(result=[exports.rectangle("person", (0, 0, 9, 9))])
        tasks = [
            exports.task("a", turned | dict(ground_truth=True), other),
            exports.task("b", other | dict(was_cancelled=True)),
            exports.task("c"),
        ]
        truth = read_annotations(write(tmp_path / "export.json", tasks))
        assert (people(truth), len(truth.images)) == ([[39, 30, 60, 90]], 1)

    def test_a_region_with_further_answers_is_one_person_in_any_case(self, tmp_path):
        region = exports.rectangle("Person", (0, 0, 30, 21)) | dict(id="a")
        answer = region | dict(
            type="choices", value=dict(x=0, y=0, width=10, height=10, choices=["x"])
        )
        result = [region, answer, exports.rectangle("person", (30, 0, 30, 21))]
        truth = read_annotations(
            write(tmp_path / "a.json", [exports.task("a", dict(result=result))])
        )
        assert (people(truth), len(truth.roles)) == ([[0, 0, 30, 21], [30, 0, 60, 21]], 2)


class TestMotChallenge:
    @pytest.fixture
    def sequence(self, tmp_path):
        exports.mot(folder := tmp_path / "MOT17" / "train" / "MOT17-02-FRCNN")
        return folder

    def test_it_gives_the_same_mr_from_any_folder(self, sequence, tmp_path):
        tracks = write(tmp_path / "tracks/MOT17-02.txt", (sequence / "det/det.txt").read_bytes())
        for truth in (sequence, sequence.parent, sequence / "gt/gt.txt"):
            assert people(read_annotations(truth)) == PEOPLE
            for found in (sequence / "det/det.txt", sequence.parent, tracks, tracks.parent):
                assert mr(truth, found) == pytest.approx(MR_PERCENT)
        assert mr(tmp_path / "MOT17", tracks, split="train") == pytest.approx(MR_PERCENT)

    def test_sequences_stay_apart_through_coco(self, sequence, tmp_path):
        exports.mot(sequence.with_name("MOT17-04-FRCNN"))
        convert(sequence.parent, truth := tmp_path / "val.json", "coco")
        convert(sequence.parent, found := tmp_path / "found.json", "coco", truth=sequence.parent)
        scores = {mr(t, f) for t in (truth, sequence.parent) for f in (found, sequence.parent)}
        assert len(scores) == 1

    @pytest.mark.parametrize(
        ("ending", "role", "visibility"),
        [
            ("1,1,0.25", Role.PERSON, 0.25),
            ("0,1,1", Role.IGNORE, 1),
            *((f"0,{number},1", Role.IGNORE, 1) for number in (2, 7, 8, 12, 13)),
            *((f"0,{number},1", Role.BACKGROUND, 1) for number in (3, 9)),
            ("1,7.5,0.1,0", Role.PERSON, 1),  # MOT15's place in the world
            ("0,-1,-1,-1", Role.IGNORE, 1),
        ],
    )
    def test_a_rows_role(self, sequence, ending, role, visibility):
        write(sequence / "gt/gt.txt", f"1,1,-4,1,10,20,{ending}")
        truth = read_annotations(sequence)
        assert truth.boxes_xyxy.tolist() == [[-5, 0, 5, 20]]
        assert (truth.roles[0], truth.visibility[0]) == (role, visibility)

    def test_a_decimal_comma_is_not_taken_for_another_column(self, sequence):
        with pytest.raises(InputError, match="not a comma"):
            mr(sequence, write(sequence / "out.txt", "1;-1;1;1;9;9;0,5"))

    def test_an_emptied_file_among_others_does_not_mean_nobody(self, sequence):
        exports.mot(sequence.with_name("MOT17-04-FRCNN"))
        write(sequence / "gt/gt.txt", "")
        with pytest.raises(InputError, match="missing or empty"):
            read_annotations(sequence.parent)

    def test_cvats_classes_are_its_own(self, sequence):
        write(sequence / "gt/labels.txt", "car\nperson\n")
        write(sequence / "gt/gt.txt", "1,1,1,1,10,20,1,1,1\n1,2,31,1,10,20,1,2,1")
        assert read_annotations(sequence).roles.tolist() == [Role.BACKGROUND, Role.PERSON]

    @pytest.mark.parametrize(
        ("name", "frame", "cause"),
        [("MOT17-04", 1, "named for one sequence"), ("out", 0, "from 1"), ("out", 4, "lacks: 4")],
    )
    def test_detections_for_other_frames_are_refused(self, sequence, name, frame, cause):
        with pytest.raises(InputError, match=cause):
            mr(sequence, write(sequence / f"{name}.txt", f"{frame},-1,1,1,9,9,0.5"))


class TestRealExports:
    def test_the_night_photos_are_read_as_they_are(self, reference):
        truth = read_annotations(reference / "night")
        assert check_images(truth) == [(1280, 1024)] * 50
        assert truth.boxes_xyxy[0].tolist() == [286, 427, 351, 662]

    def test_a_mot_sequence_is_scored_with_its_own_detections(self, reference):
        truth = read_annotations(folder := reference / "mot_sample")
        assert len(check_images(truth)) == 6
        found = read_detections(folder, truth)
        assert found.by_image()[truth.images[4].id][0].tolist() == [29.8, 147.3, 113.3, 352.7, 1]
        assert evaluate(truth, found).subsets["reasonable"].recall_percent > 50
