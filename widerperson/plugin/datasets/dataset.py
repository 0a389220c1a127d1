"""Any split that `read_annotations` opens, as an mmdet dataset."""

import logging
from collections.abc import Sequence
from itertools import compress
from typing import Any, ClassVar

import numpy as np
from mmcv.transforms import RandomResize, Resize
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from mmengine.dataset import BaseDataset

from widerperson.data import Annotations, Floats, Ints, Role, areas_px2
from widerperson.data.annotations import checked_box_kind
from widerperson.data.boxes import known_rows
from widerperson.data.images import Levels, check_images
from widerperson.data.names import id_ranks
from widerperson.data.raw.mosaics import Mosaic, check_mosaics
from widerperson.errors import InputError, some_of
from widerperson.evaluation.overlap import heights_px
from widerperson.evaluation.protocols import protocol_of_format
from widerperson.extras import without_collecting
from widerperson.plugin.datasets.classes import learnt_classes
from widerperson.plugin.datasets.split import annotation_source, named_id, read_split
from widerperson.plugin.datasets.transforms import LoadUprightImage, PedestrianTransform
from widerperson.plugin.datasets.visible_boxes import load_visible, unpack_visible

log = logging.getLogger(__name__)

LEAST_PX = 20  # no model learns a person who is smaller once the image is resized
MAX_WEIGHT = 100
_MAX_ASPECT = 100  # past this an image is a strip, which resizing can leave with no rows

Sizes = list[tuple[int, int]]


@DATASETS.register_module()
class PedestrianDataset(BaseDataset):
    """One class, `person`, and the regions to ignore. Every image is checked on loading.

    Args:
        data_root: the dataset's folder.
        split: `train`, `val`, `test` or a name of your own.
        ignore_regions: the paper's ignore handling. If False, ignored boxes are background, and
            tiny people stay targets.
        also_train_on: names of further classes to learn as people, such as `["rider"]`.
        fraction: the share of the images to use. With one `fraction_seed`, a smaller share is
            always part of a larger one.
        person_category: the class of people, if it has an unusual name.
        images: their folder, if they do not lie with the annotations.
        all_classes: learn every category of COCO data, in the order of their ids, not only people.
        whole_boxes: whether `RandomCollage` keeps the part of a box that is outside the image. By
            default it does if the split has such boxes and its protocol does not clip them.
        without: the ids of images to leave out.
        copies: the same, for the copies of validation images that resolving a config has found.
        hold_out: the share of the training images that is set aside as the split `val`.
        weight: how often each image comes in one pass over several datasets: 1 or more.
        name: among several that are validated on, it goes before each image's id.
        boxes: `visible` if they hold only the visible part of each person, or else `whole`. By
            default, what the file says. Each sample has it as `box_kind`.
    """

    METAINFO: ClassVar = dict(classes=("person",), palette=[(0, 200, 80)])

    def __init__(
        self,
        data_root: str | None = None,
        split: str = "train",
        ignore_regions: bool = True,
        also_train_on: Sequence[str] | str = (),
        person_category: str | None = None,
        fraction: float = 1,
        fraction_seed: int = 0,
        all_classes: bool = False,
        whole_boxes: bool | None = None,
        without: Sequence[str] = (),
        images: str | None = None,
        copies: Sequence[str] = (),
        hold_out: float | None = None,
        weight: float = 1,
        name: str | None = None,
        boxes: str | None = None,
        **settings: Any,
    ) -> None:
        if not 0 < fraction <= 1:
            raise InputError(f"The dataset's fraction is {fraction}; expected above 0, up to 1.")
        if fraction < 1 and settings.get("test_mode"):
            raise InputError("A fraction is for training: scoring needs the whole split.")
        if not 1 <= weight <= MAX_WEIGHT:
            raise InputError(f"The dataset's weight is {weight}; expected 1 to {MAX_WEIGHT}.")
        self.weight, self.name = weight, name
        self.box_kind = checked_box_kind(boxes, "The dataset's `boxes`")
        self.ignore_regions, self.all_classes = ignore_regions, all_classes
        self.fraction, self.fraction_seed = fraction, fraction_seed
        self.whole_boxes, self.has_ignore_regions = whole_boxes, False
        self.without = set(map(str, [*without, *copies]))
        self.also_train_on = [also_train_on] if isinstance(also_train_on, str) else also_train_on
        # The metric is handed only the metainfo, and reads the same split from it.
        source = annotation_source(data_root, split, person_category, images)
        metainfo = dict(annotations=source, hold_out=hold_out)
        super().__init__(data_root=str(data_root or ""), metainfo=metainfo, **settings)

    @without_collecting()
    def load_data_list(self) -> list[dict[str, Any]]:
        steps = [each for each in self.pipeline.transforms if isinstance(each, PedestrianTransform)]
        are_photos = not any(step.loads_mosaics for step in steps)
        truth, mosaics, sizes_wh = self._checked_images(are_photos)
        self.box_kind = self.box_kind or truth.box_kind
        for step in steps:
            step.pixel_levels = self._levels
            step.fit(truth, are_photos)
        roles, labels, person_label = self._roles(truth), [0] * len(truth.roles), 0
        if self.all_classes:
            label_of = {number: at for at, number in enumerate(learnt_classes(truth))}
            labels = [label_of.get(number, 0) for number in truth.class_ids.tolist()]
            person_label = label_of[truth.person_class]
            self._metainfo["classes"] = tuple(truth.class_names[number] for number in label_of)
        self._metainfo["person_label"] = person_label
        if self.test_mode:
            report_shrunk_people(truth, sizes_wh, self._input_size)
        else:
            roles = self._for_training(truth, roles, sizes_wh, steps)
        visible = self._visible_boxes(truth)
        boxes, is_ignored = truth.boxes_xyxy.tolist(), (roles == Role.IGNORE).tolist()
        records = [
            dict(
                img_id=named_id(self.name, image.id),
                img_path=str(mosaic.path if mosaic else truth.image_path(image)),
                mosaic=mosaic,
                width=width,
                height=height,
                ignore_regions=self.ignore_regions,
                whole_boxes=self.whole_boxes,
                box_kind=self.box_kind,
                person_label=person_label,
                instances=[
                    dict(bbox=boxes[row], bbox_label=labels[row], ignore_flag=is_ignored[row])
                    | (dict(visible_bbox=visible[row]) if row in visible else {})
                    for row in rows[roles[rows] != Role.BACKGROUND]
                ],
            )
            for image, mosaic, (width, height), rows in zip(
                truth.images, mosaics, sizes_wh, truth.rows_by_image(), strict=True
            )
        ]
        order = np.random.default_rng(0).permutation(len(records))
        again = np.resize(order, round((self.weight - 1) * len(records)))
        return records + [records[at] for at in again]

    def prepare_data(self, idx: int) -> Any:
        """The pipeline's result. The visible boxes go through it with the others."""
        results = self.get_data_info(idx)
        for step in self.pipeline.transforms:
            if (results := step(results)) is None:
                return None
            if isinstance(step, LoadAnnotations):
                load_visible(results)
        if isinstance(sample := results.get("data_samples"), DetDataSample):
            sample.set_metainfo(dict(box_kind=self.box_kind))
            unpack_visible(sample)
        return results

    def _visible_boxes(self, truth: Annotations) -> dict[int, list[float]]:
        """By row, those that are known."""
        if truth.visible_xyxy is None:
            return known_rows(truth.boxes_xyxy) if self.box_kind == "visible" else {}
        if self.box_kind == "visible":
            raise InputError(
                f"{truth.source}: has a visible box beside each whole one, so its `boxes` cannot "
                "be `visible`. A model is given both as it is."
            )
        return known_rows(truth.visible_xyxy)

    def _checked_images(self, are_photos: bool) -> tuple[Annotations, list[Mosaic | None], Sizes]:
        """Those that are used, with the RAW frame and the size of each."""
        if not self.data_root:
            raise InputError(
                "This config names no dataset. Give its folder with --data-root, or in Python with "
                "`widerperson.experiments.resolve_config(config, data_root=...)`."
            )
        source, hold_out = self._metainfo["annotations"], self._metainfo["hold_out"]
        self.split = read_split(source, hold_out, is_raw=not are_photos)
        truth = self.split.truth
        if self.without:
            truth = truth.of_images(np.array([str(i.id) not in self.without for i in truth.images]))
        truth = random_share(truth, self.fraction, np.random.default_rng(self.fraction_seed))
        mosaics: Sequence[Mosaic | None] = [None] * len(truth.images)
        if are_photos:
            sizes_wh = check_images(truth, self._levels)
        else:
            mosaics, sizes_wh = check_mosaics(truth)
        is_kept = np.max(sizes_wh, axis=1) <= _MAX_ASPECT * np.min(sizes_wh, axis=1)
        if strips := [image.path.name for image in compress(truth.images, ~is_kept)]:
            log.warning(f"{truth.source}: left out {some_of(strips)}, too thin to be resized.")
            truth = truth.of_images(is_kept)
        ids = {image.id for image in truth.images}
        self.used = [at for at, image in enumerate(self.split.truth.images) if image.id in ids]
        return truth, list(compress(mosaics, is_kept)), list(compress(sizes_wh, is_kept))

    def _for_training(
        self, truth: Annotations, roles: Ints, sizes_wh: Sizes, steps: list[PedestrianTransform]
    ) -> Ints:
        """The roles less the boxes that cannot be learnt. It reports what is learnt as what."""
        inside = truth.boxes_xyxy.clip(0, np.tile(sizes_wh, 2)[truth.image_index])
        roles = _without_empty_boxes(truth, roles, inside)
        if not (people := np.count_nonzero(roles == Role.PERSON)):
            raise InputError(f"{truth.source}: has no annotated people to train on.")
        log.info("%s", _census(truth, roles))
        if self.box_kind == "visible":
            log.info("%s: its boxes are learnt as the visible part of each person.", truth.source)
        if self.whole_boxes is None:
            self.whole_boxes = _has_whole_boxes(truth, roles, inside)
        is_kept = self.whole_boxes and any(step.keeps_whole_boxes for step in steps)
        _report_leaving(truth, roles, inside, is_kept)
        if self.ignore_regions:
            limit = max((step.min_height_px for step in steps), default=0)
            heights = _resized_heights_px(truth, sizes_wh, self._input_size)
            if tiny := np.count_nonzero(heights[roles == Role.PERSON] < limit):
                log.log(
                    logging.WARNING if tiny > people / 4 else logging.INFO,
                    f"{tiny:,} of the {people:,} targets are under {limit} px once resized to "
                    f"{self._input_size}, and are ignored. A larger input_size keeps more.",
                )
            are_added = any(step.adds_ignore_regions for step in steps)
            self.has_ignore_regions = bool(tiny or Role.IGNORE in roles or are_added)
        return roles

    @property
    def _levels(self) -> Levels | None:
        loaders = (s for s in self.pipeline.transforms if isinstance(s, LoadUprightImage))
        return next((step.levels for step in loaders), None)

    @property
    def _input_size(self) -> Any:
        """The size that images are resized to fit, if the pipeline has just one."""
        resizes = (s for s in self.pipeline.transforms if isinstance(s, Resize | RandomResize))
        size = next((step.scale for step in resizes), ())
        return size if np.shape(size) == (2,) else None

    def _roles(self, truth: Annotations) -> Ints:
        roles = truth.roles.copy()
        if self.all_classes:
            roles = np.where(truth.is_ignored_in_any_class(), Role.IGNORE, Role.PERSON)
        if not self.ignore_regions:
            roles[roles == Role.IGNORE] = Role.BACKGROUND
        numbers = {name: number for number, name in truth.class_names.items()}
        for name in self.also_train_on:
            if name not in numbers:
                raise InputError(
                    f"{truth.source}: also_train_on names {name!r}, but the classes are "
                    f"{', '.join(numbers)}."
                )
            roles[truth.class_ids == numbers[name]] = Role.PERSON
        return roles


def datasets_in(dataset: Any, kind: type = PedestrianDataset) -> list[Any]:
    """Each dataset of that kind, be it inside mmdet's wrappers."""
    if isinstance(dataset, kind):
        return [dataset]
    inner = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", [])
    return [found for each in inner for found in datasets_in(each, kind)]


def report_shrunk_people(truth: Annotations, sizes_wh: Sizes, input_size: Any) -> None:
    """Warn if many of those who are scored become smaller than anyone whom a model learns."""
    is_scored = (truth.roles == Role.PERSON) & (heights_px(truth.boxes_xyxy) >= LEAST_PX)
    is_lost = _resized_heights_px(truth, sizes_wh, input_size)[is_scored] < LEAST_PX
    if is_lost.sum() > len(is_lost) / 4:
        log.warning(
            f"{truth.source}: resizing to {input_size} makes {is_lost.sum():,} of its "
            f"{len(is_lost):,} people under {LEAST_PX} px, too small to find. Set a larger "
            "input_size."
        )


def _resized_heights_px(truth: Annotations, sizes_wh: Sizes, input_size: Any) -> Floats:
    """They are infinite if `input_size` is None."""
    zoom = (np.sort(input_size or [np.inf]) / np.sort(sizes_wh)).min(axis=1)
    with np.errstate(invalid="ignore"):  # for a box with no height
        return heights_px(truth.boxes_xyxy) * zoom[truth.image_index]


def random_share(truth: Annotations, fraction: float, rng: np.random.Generator) -> Annotations:
    """At least one image. The choice goes by id, so the order of the listing is nothing."""
    turn = rng.permutation(len(truth.images))[id_ranks(truth)]
    return truth.of_images(turn < max(1, round(fraction * len(truth.images))))


def _without_empty_boxes(truth: Annotations, roles: Ints, inside_xyxy: Floats) -> Ints:
    """Make boxes with no area inside their image background, and report them."""
    empty = (roles != Role.BACKGROUND) & (inside_xyxy[:, 2:] <= inside_xyxy[:, :2]).any(axis=1)
    if empty.any():
        log.warning("%s: dropped %d boxes with no area in their image.", truth.source, empty.sum())
    return np.where(empty, Role.BACKGROUND, roles)


def _has_whole_boxes(truth: Annotations, roles: Ints, inside_xyxy: Floats) -> bool:
    """Whether boxes are scored as they leave the image. A few that stray by a pixel are slips."""
    leaves = areas_px2(inside_xyxy) < 0.95 * areas_px2(truth.boxes_xyxy)
    is_usual = leaves[roles == Role.PERSON].mean() >= 0.001
    return bool(is_usual) and not protocol_of_format(truth).clips_boxes


def _report_leaving(truth: Annotations, roles: Ints, inside_xyxy: Floats, is_kept: bool) -> None:
    count = ((roles != Role.BACKGROUND) & (inside_xyxy != truth.boxes_xyxy).any(axis=1)).sum()
    if count and is_kept:
        log.info("%s: %d boxes leave their image, so whole boxes are learnt.", truth.source, count)
    elif count:
        log.info("%s: clipped %d boxes to their image.", truth.source, count)


def _census(truth: Annotations, roles: Ints) -> str:
    meaning = {Role.PERSON: "targets", Role.IGNORE: "ignored", Role.BACKGROUND: "background"}
    pairs, counts = np.unique(np.column_stack([roles, truth.class_ids]), axis=0, return_counts=True)
    lines = [
        f"  {count:>9,}  {truth.class_names[class_id]}: {meaning[role]}"
        for (role, class_id), count in zip(pairs.tolist(), counts, strict=True)
    ]
    return "\n".join([f"Training on {len(truth.images):,} images of {truth.source}:", *lines])
