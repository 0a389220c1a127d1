"""What stands beside a box and changes its meaning: classes, groups, masks and keypoints."""

import numpy as np
import pytest

from tests.builders import box, coco, photo, write
from tests.data.formats import exports
from tests.data.formats.exports import SIZE_WH
from widerperson import InputError, evaluate, read_annotations, read_detections
from widerperson.data import Role


def people(truth):
    return truth.boxes_xyxy[truth.roles == Role.PERSON].round(2).tolist()


class TestTrackers:
    @pytest.mark.parametrize(
        "ending", ["{s},{c}", "{s},{c},-1", "{s},{c},-1,-1", "1,{c},{s}", "{c},{s},-1"]
    )
    def test_a_car_is_no_person_wherever_the_score_is(self, tmp_path, ending):
        rows = [f"1,1,1,1,9,9,{ending.format(s=s, c=c)}\n" for s, c in ((0.9, 2), (0.5, 0))]
        file = write(tmp_path / "out.txt", "".join(rows))
        assert read_detections(file, category_id=0).scores.tolist() == [0.5]
        with pytest.raises(InputError, match="--category-id"):
            read_detections(file)

    @pytest.mark.parametrize("ending", ["-1,-1,-1", "4.5,5.5,0"])
    def test_a_place_in_the_world_is_no_class(self, tmp_path, ending):
        file = write(tmp_path / "out.txt", f"1,1,1,1,9,9,37,{ending}")
        assert read_detections(file, category_id=0).scores.tolist() == [37]


class TestMotChallenge:
    @pytest.mark.parametrize(
        ("name", "first", "frames"),
        [("frame_{:06d}.PNG", 0, (1, 2)), ("{:06d}.jpg", 0, (0, 1)), ("{}.jpg", 9, (9, 10))],
    )
    def test_cvats_frames_pixels_and_occlusion(self, tmp_path, name, first, frames):
        files = [photo(tmp_path / "img1" / name.format(first + n)) for n in range(3)]
        write(tmp_path / "gt/labels.txt", "person\ncar")
        rows = "{},1,10.0,20.0,40.0,100.0,1,1,1.0\n{},2,100,30,40,100,1,1,0.0".format(*frames)
        truth = read_annotations(write(tmp_path / "gt/gt.txt", rows))
        assert list(map(truth.image_path, truth.images)) == files
        assert (truth.image_index.tolist(), people(truth)[0]) == ([0, 1], [10, 20, 50, 120])
        found = "{},1,11,21,40,100,0.9\n{},2,101,31,40,100,0.8".format(*frames)
        subset = evaluate(truth, write(tmp_path / "out.txt", found)).subsets["reasonable"]
        assert (subset.targets, subset.mr_percent) == (2, 0)

    def test_cvats_emptied_labels_are_not_taken_for_mots(self, tmp_path):
        write(tmp_path / "gt/labels.txt", "")
        with pytest.raises(InputError, match="names no class"):
            read_annotations(write(tmp_path / "gt/gt.txt", "1,1,1,1,9,9,1,1,1"))

    def test_a_part_of_a_video_keeps_its_numbers(self, tmp_path):
        files = [photo(tmp_path / f"img1/{frame:06d}.jpg") for frame in (101, 102)]
        write(tmp_path / "seqinfo.ini", "[Sequence]\nseqLength=2")
        truth = read_annotations(write(tmp_path / "gt/gt.txt", "102,1,1,1,9,9,1,1,1"))
        assert (list(map(truth.image_path, truth.images)), truth.image_index[0]) == (files, 1)

    def test_a_frame_with_boxes_and_no_picture_is_refused(self, tmp_path):
        for frame in (1, 3):
            photo(tmp_path / f"img1/{frame:06d}.jpg")
        with pytest.raises(InputError, match="frames that it lacks: 2"):
            read_annotations(write(tmp_path / "gt/gt.txt", "2,1,1,1,9,9,1,1,1"))

    def test_mot17s_three_copies_are_read_once(self, tmp_path):
        for detector in ("DPM", "FRCNN", "SDP"):
            exports.mot(folder := tmp_path / "train" / f"MOT17-02-{detector}")
            write(tmp_path / f"out/{folder.name}.txt", (folder / "det/det.txt").read_bytes())
        truth = read_annotations(tmp_path, "train")
        assert [image.video for image in truth.images] == ["MOT17-02-FRCNN"] * 3
        for found in ("out", "train", "out/MOT17-02-SDP.txt"):
            assert evaluate(truth, tmp_path / found).detections == 5

    @pytest.mark.parametrize(
        ("name", "ending", "role"),
        [
            ("MOT20-01", "0,6,1", Role.IGNORE),
            ("MOT17-02", "0,6,1", Role.BACKGROUND),
            ("MOT17-02", "0.9,1,1", Role.PERSON),
        ],
    )
    def test_a_rows_role(self, tmp_path, name, ending, role):
        write(tmp_path / name / "gt/gt.txt", f"1,1,1,1,10,20,{ending}")
        assert read_annotations(tmp_path / name).roles.tolist() == [role]


class TestCvat:
    def read(self, tmp_path, *shapes):
        image = f'<image name="a.jpg" width="300" height="300">{"".join(shapes)}</image>'
        return read_annotations(write(tmp_path / "a.xml", f"<annotations>{image}</annotations>"))

    def test_the_parts_of_one_label_in_one_group_are_one_person(self, tmp_path):
        truth = self.read(
            tmp_path,
            '<polygon label="person" points="0,0;40,0;40,50" group_id="1"/>',
            '<mask label="person" left="0" top="60" width="40" height="40" group_id="1"/>',
            '<box label="bag" xtl="0" ytl="0" xbr="90" ybr="9" group_id="1"/>',
            '<box label="person" xtl="100" ytl="0" xbr="140" ybr="99" group_id="2"/>',
            '<polygon label="person" points="99,2;140,2;140,98" group_id="2"/>',
            '<skeleton label="person" group_id="2"/>',
            '<ellipse label="person" cx="200" cy="50" rx="20" ry="50" group_id="0"/>',
            '<ellipse label="person" cx="250" cy="50" rx="20" ry="50" group_id="0"/>',
        )
        assert [each[::2] for each in people(truth)] == [
            [0, 40],
            [100, 140],
            [180, 220],
            [230, 270],
        ]
        assert (people(truth)[0], truth.notes) == ([0, 0, 40, 100], {})

    def test_a_person_who_is_only_a_skeleton_is_told(self, tmp_path, caplog):
        self.read(tmp_path, '<skeleton label="person"/>')
        assert "left out 1 shapes of the kind skeleton" in caplog.text

    def test_in_its_coco_a_mask_is_no_crowd_and_attributes_count(self, tmp_path):
        mask = dict(iscrowd=1, segmentation=dict(counts=[1], size=[1, 1]))
        boxes = [
            box(0, 0, 9, 9, **mask, attributes=dict(occluded=False)),
            box(0, 0, 9, 9, **mask),  # COCO's own
            box(0, 0, 9, 9, **mask, attributes=dict(occluded=False, is_crowd=True)),
            box(0, 0, 9, 9, attributes=dict(occluded=False, ignore="true")),
        ]
        roles = read_annotations(coco(tmp_path / "val.json", boxes)).roles
        assert roles.tolist() == [Role.PERSON, Role.IGNORE, Role.IGNORE, Role.IGNORE]

    def test_its_voc_counts_from_0(self, tmp_path):
        source = "<source><annotation>Unknown</annotation></source>"
        person = exports.voc_object("person", (9, 19, 41, 101))
        write(tmp_path / "Annotations/a.xml", f"<annotation>{source}{person}</annotation>")
        assert people(read_annotations(tmp_path)) == [[10, 20, 50, 120]]


class TestYolosKeypoints:
    BOX = (150, 60, 40, 91)

    def row(self, count, flag, *ending):
        shares = np.column_stack([np.resize([0.3, 0.7], count), np.linspace(0.1, 0.9, count)])
        points = (self.BOX[:2] + shares * self.BOX[2:]) / SIZE_WH
        return exports.yolo_row(0, self.BOX, *(n for p in points for n in (*p, *flag)), *ending)

    def read(self, tmp_path, text):
        photo(tmp_path / "images/a.jpg", SIZE_WH)
        write(tmp_path / "classes.txt", "person")
        write(tmp_path / "labels/a.txt", text)
        return read_annotations(tmp_path)

    @pytest.mark.parametrize(("count", "flag"), [(2, [2]), (4, [2]), (17, [2]), (17, []), (6, [1])])
    def test_they_are_no_polygon_even_with_no_yaml(self, tmp_path, count, flag):
        assert people(self.read(tmp_path, self.row(count, flag))) == [[150, 60, 190, 151]]

    @pytest.mark.parametrize(("count", "flag"), [(17, [0.8]), (4, [0.8]), (17, [])])
    @pytest.mark.parametrize("track", [[], [1], [12]])
    def test_nor_are_a_detections(self, tmp_path, count, flag, track):
        truth = self.read(tmp_path, exports.yolo_row(0, self.BOX))
        write(tmp_path / "found/a.txt", self.row(count, flag, 0.5, *track))
        [found] = read_detections(tmp_path / "found", truth).by_image().values()
        assert found.tolist() == [[150, 60, 190, 151, 0.5]]
        write(tmp_path / "found/a.txt", self.row(count, flag, *track))
        with pytest.raises(InputError, match="save_conf=True"):
            read_detections(tmp_path / "found", truth)

    @pytest.mark.parametrize("corners", [4, 6, 20])
    def test_oriented_boxes_and_outlines_stay_polygons(self, tmp_path, corners):
        rng = np.random.default_rng(0)
        angles = rng.uniform(0, 7, (50, 1)) + np.linspace(0, 2 * np.pi, corners, endpoint=False)
        points = rng.uniform(0.3, 0.7, (50, 1, 2)) + np.dstack(
            [np.cos(angles) / 20, np.sin(angles) / 5]
        )
        text = "\n".join(" ".join(map(str, [0, *each.ravel()])) for each in points)
        expected = np.hstack([points.min(axis=1), points.max(axis=1)]) * (SIZE_WH * 2)
        assert self.read(tmp_path, text).boxes_xyxy == pytest.approx(expected, abs=0.02)
