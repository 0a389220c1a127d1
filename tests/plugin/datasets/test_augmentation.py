"""Pasting, collages and colours. People are red blocks on black, so pixels show where they are."""

import numpy as np
import pytest
from mmdet.structures.bbox import HorizontalBoxes

from widerperson import InputError
from widerperson.plugin.datasets.augmentation.collage import RandomCollage, resized_window
from widerperson.plugin.datasets.augmentation.colour import RandomColours
from widerperson.plugin.datasets.augmentation.cutouts import Cutout, cut_out, usual_silhouette
from widerperson.plugin.datasets.augmentation.pasting import PasteCrowds, pasted
from widerperson.plugin.datasets.augmentation.photo import TrainingImage

PEOPLE = [(20, 30, 60, 130), (200, 90, 236, 180)]


def results(people=PEOPLE, ignored=(), **more):
    image = np.zeros((240, 320, 3), np.uint8)
    for left, top, right, bottom in np.clip(people, 0, None).astype(int).reshape(-1, 4):
        image[top:bottom, left:right, 2] = 255
    boxes = np.array([*people, *ignored], np.float32).reshape(-1, 4)
    return dict(
        img=image,
        gt_bboxes=HorizontalBoxes(boxes),
        gt_bboxes_labels=np.zeros(len(boxes), int),
        gt_ignore_flags=np.arange(len(boxes)) >= len(people),
        **more,
    )


def outputs(step, count=20, seed=0, **settings):
    np.random.seed(seed)
    return [TrainingImage.of(step(results(**settings)), step) for _ in range(count)]


def inside_any(photo, margin_px):
    is_inside = np.zeros(photo.pixels.shape[:2], bool)
    for box in photo.boxes_xyxy + margin_px * np.array([-1, -1, 1, 1]):
        left, top, right, bottom = box.clip(min=0).round().astype(int)
        is_inside[top:bottom, left:right] = True
    return is_inside


@pytest.mark.parametrize("make", [PasteCrowds, lambda: RandomCollage((200, 160)), RandomColours])
def test_the_seed_decides_the_result(make):
    first, again, other = (outputs(make(), 6, seed) for seed in (1, 1, 2))
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(first, again, strict=True))
    assert all(
        np.array_equal(a.boxes_xyxy, b.boxes_xyxy) for a, b in zip(first, again, strict=True)
    )
    assert not np.array_equal(first[-1].pixels, other[-1].pixels)


@pytest.mark.parametrize("make", [lambda: PasteCrowds(prob=1), lambda: RandomCollage((500, 400))])
def test_every_person_has_a_box_and_every_target_shows_a_person(make):
    photos = outputs(make())
    for photo in photos:
        is_red = photo.pixels[..., 2].astype(int) - photo.pixels[..., 0] > 128
        assert not (is_red & ~inside_any(photo, margin_px=2)).any()
        assert (photo.boxes_xyxy >= 0).all()
        assert (photo.boxes_xyxy <= np.tile(photo.size_wh, 2)).all()
        for left, top, right, bottom in photo.boxes_xyxy[~photo.is_ignored].round().astype(int):
            assert is_red[top:bottom, left:right].mean() > 0.3
    assert max(len(photo.boxes_xyxy) for photo in photos) > 4


@pytest.mark.parametrize("make", [lambda: PasteCrowds(prob=1), lambda: RandomCollage((200, 160))])
def test_a_photo_with_only_an_ignore_region_gives_no_target(make):
    photos = outputs(make(), 5, people=[], ignored=[(9, 9, 200, 200)])
    assert all(photo.is_ignored.all() for photo in photos)
    assert any(photo.is_ignored.any() for photo in photos)


@pytest.mark.parametrize("step", [PasteCrowds(), RandomCollage((64, 64))])
def test_a_step_before_the_annotations_is_refused(step):
    with pytest.raises(InputError, match="goes after LoadAnnotations"):
        step(dict(img=np.zeros((9, 9, 3), np.uint8)))


class TestPasting:
    def test_the_nearer_is_in_front_and_whoever_is_hidden_is_ignored(self):
        photo = TrainingImage.of(results(), None)
        grey, white = (Cutout(np.full((9, 4, 3), v, np.uint8), np.ones((9, 4))) for v in (99, 255))
        boxes = np.array([(15, 25, 65, 140), (100, 0, 140, 100), (104, 4, 144, 104)], float)
        crowd = pasted(photo, list(zip((grey, grey, white), boxes, strict=True)), label=3)
        flags = dict(zip(crowd.boxes_xyxy[:, 0].tolist(), crowd.is_ignored.tolist(), strict=True))
        assert flags == {20: True, 200: False, 15: False, 100: True, 104: False}
        assert crowd.pixels[50, [102, 120], 0].tolist() == [99, 255]
        assert crowd.labels.tolist() == [0, 0, 3, 3, 3]
        assert not photo.pixels[..., 0].any()

    def test_people_who_overlap_are_not_cut_out(self):
        photos = outputs(PasteCrowds(prob=1), 5, people=[(20, 30, 60, 130), (40, 30, 80, 130)])
        assert {len(photo.boxes_xyxy) for photo in photos} == {2}

    def test_a_cutout_follows_the_person_and_not_the_box(self):
        shape = usual_silhouette(40, 100, girth=0.7)
        pixels = np.random.default_rng(0).integers(30, size=(140, 80, 3), dtype=np.uint8)
        pixels[20:120, 20:60][shape] += np.uint8([0, 0, 200])
        mask = cut_out(pixels, np.array([20, 20, 60, 120])).mask > 0.5
        assert (mask == usual_silhouette(*mask.shape[::-1], girth=0.7)).mean() > 0.93


class TestCollage:
    def test_a_person_cut_to_under_half_is_ignored_and_keeps_a_whole_box(self):
        photo = TrainingImage.of(results(ignored=[(0, 0, 320, 20)]), None)
        crop = resized_window(photo, np.array([30, 0]), np.array([180, 200]), np.array([90, 100]))
        assert crop.boxes_xyxy.tolist() == [[-5, 15, 15, 65], [85, 45, 103, 90], [0, 0, 90, 10]]
        assert crop.is_ignored.tolist() == [False, True, True]

    def test_a_box_of_what_is_visible_ends_at_the_crop_and_is_a_target_down_to_a_quarter(self):
        photo = TrainingImage.of(results(box_kind="visible"), None)
        window = np.array([160, 200])
        crop = resized_window(photo, np.array([46, 0]), window, window)
        assert crop.boxes_xyxy.tolist() == [[0, 30, 14, 130], [154, 90, 160, 180]]
        assert crop.is_ignored.tolist() == [False, True]

    @pytest.mark.parametrize("whole_boxes", [False, True])
    def test_boxes_leave_it_only_where_the_datasets_do(self, whole_boxes):
        people = [(-15, 30, 25, 130)]
        photos = outputs(RandomCollage((200, 160)), people=people, whole_boxes=whole_boxes)
        assert {photo.pixels.shape for photo in photos} == {(160, 200, 3)}
        assert any((photo.boxes_xyxy < -1).any() for photo in photos) == whole_boxes


def test_a_dataset_of_visible_boxes_gets_no_pasted_people():
    for kind, gets_any in (("visible", False), ("whole", True)):
        photos = outputs(PasteCrowds(1), 5, box_kind=kind)
        assert any(len(photo.boxes_xyxy) > len(PEOPLE) for photo in photos) == gets_any
