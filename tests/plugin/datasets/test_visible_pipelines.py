"""Visible boxes from a file to a model's targets. Only the visible parts are painted, in red."""

import random

import numpy as np
import PIL.Image
import pytest
import torch
from mmdet.registry import DATASETS, MODELS, TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope

from tests.builders import box, coco, write
from widerperson import InputError
from widerperson.experiments import load_config
from widerperson.plugin.datasets.augmentation.collage import resized_window
from widerperson.plugin.datasets.augmentation.cutouts import Cutout
from widerperson.plugin.datasets.augmentation.pasting import pasted
from widerperson.plugin.datasets.augmentation.photo import TrainingImage
from widerperson.plugin.datasets.input_size import move_to_size
from widerperson.plugin.datasets.visible_boxes import PersonBoxes, visible_of
from widerperson.shipped import config_names

SIZE_WH, IMAGES = (240, 160), 6
LOAD, PACK = (
    [dict(type="LoadUprightImage"), dict(type="LoadAnnotations")],
    dict(type="PackDetInputs"),
)
MMDETS = {
    "RandomCrop": dict(crop_size=(130, 110), allow_negative_crop=True),
    "RandomFlip": dict(prob=0.9, direction=["horizontal", "vertical", "diagonal"]),
    "MinIoURandomCrop": dict(min_ious=(0.01,)),
    "RandomShift": dict(prob=1),
    "Expand": dict(prob=1, ratio_range=(1, 1.5)),
    "CachedMosaic": dict(img_scale=(160, 160), max_cached_images=5),
    "RandomAffine": dict(max_rotate_degree=0, max_shear_degree=0),
    "Rotate": dict(min_mag=90.0, max_mag=90.0),
}
_NAME_BY_PIPELINE = {
    repr(load_config(name).train_dataloader.dataset.pipeline): name for name in config_names()
}


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """Three people in each image, one of them an ignore region in every second image."""
    root, rng, boxes = tmp_path_factory.mktemp("painted"), np.random.default_rng(0), []
    for number in range(IMAGES):
        pixels = np.zeros((*SIZE_WH[::-1], 3), np.uint8)
        for place in range(3):
            x, y = (rng.integers(5, 30, 2) + np.array([80 * place, 0])).tolist()
            left, top, width, height = rng.integers(
                [x, y, 20, 40], [x + 12, y + 30, 28, 70]
            ).tolist()
            pixels[top : top + height, left : left + width, 0] = 255
            fields = dict(vis_bbox=[left, top, width, height], ignore=int(number % 2 > place))
            boxes.append(box(x, y, 40, 100, image_id=number, **fields))
        PIL.Image.fromarray(pixels).save(root / f"{number}.png")
    images = [dict(id=number, file_name=f"{number}.png") for number in range(IMAGES)]
    write(root / "train.json", dict(images=images, annotations=boxes))
    return root


def dataset(root, steps, **settings):
    init_default_scope("mmdet")
    np.random.seed(0)
    random.seed(0)
    return DATASETS.build(
        dict(type="PedestrianDataset", data_root=root, pipeline=steps, **settings)
    )


def paint_and_boxes(data):
    """For each of 18 samples as a model gets them: the paint, and everyone's visible box."""
    preprocessor = MODELS.build(dict(type="DetDataPreprocessor"))
    for at in range(3 * IMAGES):
        example = data[at % IMAGES]
        ignored = visible_of(example["data_samples"].ignored_instances.bboxes)
        batch = preprocessor(pseudo_collate([example]), True)
        [(blue, _, red)], people = batch["inputs"], batch["data_samples"][0].gt_instances
        assert people.has_visible.all()
        yield (red - blue > 140).numpy(), torch.cat([people.visible_bboxes, ignored]).numpy()


def window(box, margin_px):
    left, top, right, bottom = (box + margin_px * np.array([-1, -1, 1, 1])).clip(0).round()
    return np.s_[int(top) : int(bottom), int(left) : int(right)]


def assert_framed(data, is_pasted=False, drops_people=False):
    """No paint is over 2 px outside the boxes, and none of them is over 2 px too large.

    A pasted person is no rectangle, so a crop may cut off the pixel that touched a side.
    """
    sides_touch = []
    for paint, boxes in paint_and_boxes(data):
        stray = paint.copy()
        for each in boxes:
            stray[window(each, 2)] = False
            if (inside := paint[window(each, -2)]).size:
                assert is_pasted or inside.all()
                rim = paint[window(each, 0)]
                sides_touch += [side.any() for side in (rim[:3], rim[-3:], rim[:, :3], rim[:, -3:])]
        assert drops_people or not stray.any()
    assert len(sides_touch) > 60
    assert np.mean(sides_touch) >= (0.95 if is_pasted else 1)


@pytest.mark.parametrize("name", sorted(_NAME_BY_PIPELINE.values()))
def test_each_visible_box_frames_its_paint_after_a_shipped_pipeline(name, painted, monkeypatch):
    """The steps that change only colours run, and then get the paint back."""
    for kind in map(TRANSFORMS.get, ("RandomColours", "LowLight")):
        keeping = lambda self, given, run=kind.transform: run(self, given) | dict(img=given["img"])  # noqa: E731
        monkeypatch.setattr(kind, "transform", keeping)
    steps = load_config(name).train_dataloader.dataset.pipeline
    steps = [LOAD[0], *(step for step in steps[1:] if step.type != "AODRawInput")]
    move_to_size(steps, (300, 200))
    for step in steps:
        step.update(dict(size=(192, 224)) if step["type"] == "RandomCollage" else {})
    assert_framed(dataset(painted, [step for step in steps if step["type"] != "PasteCrowds"]))
    if any(step["type"] == "PasteCrowds" for step in steps):
        assert_framed(dataset(painted, steps), is_pasted=True)


@pytest.mark.parametrize("kind", MMDETS)
def test_and_after_a_transform_of_mmdets(kind, painted):
    data = dataset(painted, [*LOAD, dict(type=kind, **MMDETS[kind]), PACK])
    assert_framed(data, drops_people=kind == "MinIoURandomCrop")  # whose centre is outside


def test_pasting_gives_the_pixels_that_show():
    whole = np.array([[0.0, 0, 20, 50], [0, 0, 20, 50], [60, 0, 80, 50]])
    visible = np.array([[2, 0, 20, 45], [np.nan] * 4, [60.5, 0, 80, 30]])
    photo = TrainingImage(
        np.zeros((99, 99, 3), "u1"), whole, np.zeros(3), np.zeros(3, bool), visible
    )
    block = Cutout(np.ones((10, 10, 3), np.uint8), np.ones((10, 10), np.float32))
    left_half = Cutout(block.pixels, block.mask, (0, 0, 0.5, 1))
    placed = [
        (block, np.array([0.0, 30, 30, 90])),
        (block, np.array([20.0, 35, 50, 85])),  # behind the first
        (left_half.mirrored(), np.array([60.0, 60, 80, 80])),
    ]
    np.testing.assert_array_equal(
        pasted(photo, placed, 0).visible_xyxy,
        [[2, 0, 20, 30], *visible[1:], [0, 30, 30, 90], [30, 35, 50, 85], [70, 60, 80, 80]],
    )


def test_whoever_has_nothing_left_in_view_is_ignored():
    """Only the head shows, above a car."""
    whole, head = np.array([[[50.0, 50, 90, 150]], [[70, 50, 90, 70]]])
    pixels = np.zeros((200, 200, 3), np.uint8)
    photo = TrainingImage(pixels, whole, np.zeros(1, int), np.zeros(1, bool), head)
    window = np.array([200, 110])
    assert resized_window(photo, np.array([0, 90]), window, window, True).is_ignored.all()
    assert not resized_window(photo, np.array([0, 55]), window, window, True).is_ignored.any()
    block = Cutout(np.ones((10, 10, 3), np.uint8), np.ones((10, 10), np.float32))
    assert pasted(photo, [(block, np.array([70.0, 40, 110, 75]))], 0).is_ignored[0]


def test_a_visible_box_with_no_area_gains_none_by_turning():
    boxes = PersonBoxes(torch.tensor([[0.0, 0, 40, 90]])).set_visible([[0, 9, 40, 9]])
    boxes.rotate_((20, 20), 10)
    assert HorizontalBoxes(visible_of(boxes)).areas == 0


class TestUnknown:
    @pytest.fixture
    def root(self, tmp_path):
        boxes = [box(1, 2, 20, 40, vis_bbox=[1, 2, 9, 9]), box(30, 2, 20, 40)]
        return coco(tmp_path / "train.json", boxes, size_wh=(64, 48)).parent

    def test_a_model_can_tell(self, root):
        sample = dataset(root, [*LOAD, PACK])[0]["data_samples"]
        assert sample.gt_instances.visible_bboxes.tolist() == [[1, 2, 10, 11], [30, 2, 50, 42]]
        assert sample.gt_instances.has_visible.tolist() == [True, False]
        assert sample.box_kind == "whole"

    @pytest.mark.parametrize("is_replaced", [False, True])
    def test_a_transform_that_moves_only_the_whole_boxes_leaves_none_stale(self, root, is_replaced):
        def by_hand(results):
            results["gt_bboxes"].tensor += 3
            moved = HorizontalBoxes(results["gt_bboxes"].tensor)
            return results | (dict(gt_bboxes=moved) if is_replaced else {})

        steps = [*LOAD, by_hand, dict(type="RandomFlip", prob=1.0), PACK]
        assert not dataset(root, steps)[0]["data_samples"].gt_instances.has_visible.any()

    def test_they_join_plain_boxes(self):
        ours, plain = PersonBoxes([[0.0, 0, 9, 9]]), HorizontalBoxes([[1.0, 1, 5, 5]])
        joined = ours.cat([ours.set_visible([[0, 0, 4, 4]]), plain])
        np.testing.assert_array_equal(visible_of(joined), [[0, 0, 4, 4], [np.nan] * 4])
        joined[:1] = plain
        assert visible_of(joined).isnan().all()

    def test_a_dataset_says_that_its_boxes_are_the_visible_ones(self, root):
        with pytest.raises(InputError, match="expected whole or visible"):
            dataset(root, [], boxes="full")
        with pytest.raises(InputError, match="a visible box beside each whole one"):
            dataset(root, [], boxes="visible")
        coco(root / "train.json", [box(1, 2, 20, 40)], size_wh=(64, 48))
        sample = dataset(root, [*LOAD, PACK], boxes="visible")[0]["data_samples"]
        assert (sample.box_kind, sample.gt_instances.has_visible.tolist()) == ("visible", [True])
        assert sample.gt_instances.visible_bboxes.tolist() == [[1, 2, 21, 42]]
