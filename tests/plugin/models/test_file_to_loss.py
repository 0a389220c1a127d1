"""What the losses of the detectors with anchors are really given, from an annotation file.

test_ignoring.py does the same for the detectors without.
"""

import functools
import re
from types import SimpleNamespace

import pytest
import torch
from mmdet.models.task_modules import SamplingResult
from mmdet.registry import DATASETS, MODELS
from mmengine.dataset import pseudo_collate
from mmengine.registry import init_default_scope
from torchvision.ops import box_area

from tests.builders import box, coco, release
from widerperson import read_annotations
from widerperson.experiments import load_config
from widerperson.plugin.models import anchor_heads, roi_heads
from widerperson.plugin.models.targets import batch_targets
from widerperson.plugin.runner.precision import accelerate
from widerperson.plugin.runner.resolving import resolve
from widerperson.shipped import config_names

SIZE = (448, 320)
REGION = (160, 32, 416, 288)
PEOPLE = [(20, 40, 61, 140), (250, 100, 291, 200)]  # the second stands in the region
TINY_PERSON = (90, 280, 97, 298)
CROWD = [(4 + 14 * i, 5 + 30 * j, 13 + 14 * i, 27 + 30 * j) for i in range(30) for j in range(10)]

# The other folders' configs are these with changes that test_paper.py lists.
DETECTORS = [
    name
    for name in config_names()
    if re.match("(widerperson|custom|demo)/(frcnn|retinanet|cascade|crowddet)", name)
]
every_config = pytest.mark.parametrize("name", DETECTORS, scope="module")


@functools.lru_cache(maxsize=1)
def build_model(name):
    """With random weights, and fewer proposals and pooled cells, to be quick."""
    init_default_scope("mmdet")
    model = load_config(name).model
    if "roi_head" in model:
        model.train_cfg.rpn_proposal.update(nms_pre=3000, max_per_img=200)
        if model.roi_head.get("shared_head", {}).get("type") == "ResNetRoILayers":
            model.roi_head.bbox_roi_extractor.size = 2
    torch.manual_seed(0)
    return MODELS.build(model)


def first_sample(name, root, **changes):
    """The config's own training pipeline, at the file's own scale and with no flip."""
    settings = load_config(name).train_dataloader.dataset
    unzoomed = dict(type="Resize", scale=SIZE, keep_ratio=True)
    settings.pipeline = [unzoomed if s.type == "RandomCollage" else s for s in settings.pipeline]
    for step in settings.pipeline:
        step.update({"scale": SIZE} if "scale" in step else {})
        step.update({"ratio_range": (1, 1)} if "ratio_range" in step else {})
        step.update({"prob": 0.0} if "prob" in step or step.type == "PasteCrowds" else {})
    init_default_scope("mmdet")
    return DATASETS.build(settings | dict(data_root=root, **changes))[0]


@pytest.fixture
def sampled(monkeypatch):
    """Gives, for each stage of a config's loss on a dataset's first image, what it trained on."""
    stages, construct = [], SamplingResult.__init__

    def spy(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        stages.append(self)

    def batch_spy(*args):
        targets = batch_targets(*args)
        negatives, people = (
            targets.candidates[targets.is_negative],
            targets.people[targets.is_positive],
        )
        stages.append(SimpleNamespace(neg_priors=negatives, pos_gt_bboxes=people))
        return targets

    monkeypatch.setattr(SamplingResult, "__init__", spy)
    for module in (anchor_heads, roi_heads):
        monkeypatch.setattr(module, "batch_targets", batch_spy)

    def run(name, root):
        model = build_model(name)
        batch = model.data_preprocessor(pseudo_collate([first_sample(name, root)]), True)
        with torch.no_grad():
            assert model.parse_losses(model(**batch, mode="loss"))[0].isfinite()
        assert len(stages) == (1 if "retinanet" in name else 4 if "cascade" in name else 2)
        return stages

    return run


def xywh(x1, y1, x2, y2):
    return x1, y1, x2 - x1, y2 - y1


def covered(boxes, region):
    region = torch.tensor(region).float()
    low, high = torch.maximum(boxes[:, :2], region[:2]), torch.minimum(boxes[:, 2:], region[2:])
    return (high - low).clamp(min=0).prod(dim=1) / box_area(boxes)


@every_config
@pytest.mark.parametrize(
    ("mark", "people"), [("ignore", PEOPLE), ("iscrowd", PEOPLE), (5, PEOPLE), (2, [])]
)
def test_no_negative_lies_in_an_ignore_region(name, mark, people, sampled, tmp_path):
    if isinstance(mark, str):
        boxes = [box(*xywh(*REGION), **{mark: 1}), *(box(*xywh(*p)) for p in people)]
        coco(tmp_path / "train.json", boxes, size_wh=SIZE)
    else:
        rows = {"1": [(mark, *REGION), *((1, *p) for p in people)], "2": [(1, *PEOPLE[0])]}
        release(tmp_path, rows, "train", SIZE)
    for stage in sampled(name, tmp_path):
        assert len(stage.neg_priors) > 20
        assert covered(stage.neg_priors, REGION).max() < 0.5
        assert set(map(tuple, stage.pos_gt_bboxes.tolist())) == set(people)


@every_config
def test_no_positive_is_lost_in_a_crowd_of_300(name, sampled, tmp_path):
    release(tmp_path, {"1": [(1, *person) for person in CROWD]}, "train", SIZE)
    for stage in sampled(name, tmp_path):
        assert set(map(tuple, stage.pos_gt_bboxes.tolist())) == set(CROWD)


@every_config
def test_300_people_can_all_be_found(name, tmp_path):
    """The heads are told the answers, so that only the caps and NMS can lose anyone."""
    model, people = build_model(name), torch.tensor(CROWD).float()
    meta = dict(img_shape=SIZE[::-1], pad_shape=SIZE[::-1], scale_factor=(1, 1))
    head = model.rpn_head if hasattr(model, "rpn_head") else model.bbox_head
    grids = [(-(-SIZE[1] // s), -(-SIZE[0] // s)) for s, _ in head.prior_generator.strides]
    logits, offsets = [], []
    for grid, anchors in zip(
        grids, head.prior_generator.grid_priors(grids, device="cpu"), strict=True
    ):
        distance, nearest = torch.cdist(anchors, people).min(dim=1)
        for maps, values in (
            (logits, 30 - distance),
            (offsets, head.bbox_coder.encode(anchors, people[nearest])),
        ):
            maps.append(values.view(1, *grid, -1).permute(0, 3, 1, 2))
    [found] = head.predict_by_feat(logits, offsets, batch_img_metas=[meta])
    if hasattr(model, "roi_head"):
        rois = torch.nn.functional.pad(found.bboxes, (1, 0))
        head = model.roi_head.bbox_head[-1] if "cascade" in name else model.roi_head.bbox_head
        person = [0, 9.0, 9.0, 0] if "crowddet" in name else [9.0, 0]  # and no second one
        scores = torch.tensor(person).expand(len(rois), -1)
        still = torch.zeros(len(rois), 2 * len(person))
        [found] = head.predict_by_feat([rois], [scores], [still], [meta], model.test_cfg.rcnn)
    assert set(map(tuple, found.bboxes.round().tolist())) == set(CROWD)


@every_config
def test_logits_scores_and_boxes_are_float32_under_mixed_precision(name, tmp_path, monkeypatch):
    model = build_model(name)
    monkeypatch.setattr(model, "forward", model.forward)  # undone afterwards
    accelerate(model, "mixed")
    dtypes, handles = {}, []
    for path, module in model.named_modules():
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear):
            record = lambda _, __, output, path=path: dtypes.update({path: output.dtype})  # noqa: E731
            handles.append(module.register_forward_hook(record))
    for settings in (model.test_cfg, model.test_cfg.get("rcnn", {})):
        monkeypatch.setitem(settings, "score_thr", 0)
    monkeypatch.setitem(model.test_cfg.get("rpn", {}), "max_per_img", 4)

    sample = first_sample(name, release(tmp_path, {"1": [(1, *PEOPLE[0])]}, "train", SIZE))
    sample["inputs"] = sample["inputs"][:, :64, :64]
    with torch.no_grad():
        found = model.test_step(pseudo_collate([sample]))[0].pred_instances
    for handle in handles:
        handle.remove()
    assert len(found)
    assert found.scores.dtype == found.bboxes.dtype == torch.float32
    for path, dtype in dtypes.items():
        is_last = re.search(r"_(cls|reg)(\.\d)?$", path)
        assert dtype == (torch.float32 if is_last else torch.bfloat16), path


class TestRoles:
    NAME = "widerperson/frcnn_vgg16"

    @pytest.fixture
    def roles(self, tmp_path):
        rows = [(1, *PEOPLE[0]), (2, *PEOPLE[1]), (5, *REGION), (1, *TINY_PERSON), (1, 9, 9, 9, 90)]
        release(tmp_path, {"1": rows}, "train", SIZE)
        assert len(read_annotations(tmp_path, "train").boxes_xyxy) == 5

        def targets_and_ignored(**changes):
            sample = first_sample(self.NAME, tmp_path, **changes)["data_samples"]
            groups = (sample.gt_instances, sample.ignored_instances)
            return [set(map(tuple, group.bboxes.tensor.tolist())) for group in groups]

        return targets_and_ignored

    def test_tiny_people_are_ignored_and_everything_is_counted(self, roles, caplog):
        caplog.set_level("INFO", "widerperson")
        assert roles() == [{PEOPLE[0]}, {PEOPLE[1], REGION, TINY_PERSON}]
        for line in (
            "2  pedestrian: targets",
            "1  rider: ignored",
            "dropped 1 boxes",
            "1 of the 2",
        ):
            assert line in caplog.text

    def test_without_ignore_handling_tiny_people_stay_and_regions_go(self, roles):
        assert roles(ignore_regions=False) == [{PEOPLE[0], TINY_PERSON}, set()]

    def test_riders_can_be_trained_on(self, roles):
        assert roles(also_train_on=["rider"]) == [set(PEOPLE), {REGION, TINY_PERSON}]


def test_height_is_judged_after_resizing(tmp_path):
    release(tmp_path, {"1": [(1, 0, 0, 16, 38), (1, 50, 0, 66, 40)]}, "train", (896, 640))
    sample = first_sample("widerperson/frcnn_vgg16", tmp_path)["data_samples"]
    assert sample.ignored_instances.bboxes.tensor.tolist() == [[0, 0, 8, 19]]


@pytest.mark.parametrize(("size", "is_warned"), [(448, True), (896, False)])
def test_a_size_that_hides_the_validation_people_is_named(size, is_warned, tmp_path, caplog):
    release(tmp_path, {"1": [(1, 0, 0, 16, 38), (1, 50, 0, 66, 40)]}, "val", (896, 640))
    cfg = load_config("custom/crowd_small", {"input_size": size}, data_root=tmp_path)
    cfg = resolve(cfg)
    init_default_scope("mmdet")
    DATASETS.build(cfg.val_dataloader.dataset)
    assert ("1 of its 2 people under 20 px" in caplog.text) == is_warned
