"""The evaluator as an mmdet metric."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from widerperson.data import Annotations, Detections, Floats, ImageId, Ints
from widerperson.errors import InputError
from widerperson.evaluation import Result
from widerperson.evaluation.coco_ap import ap_by_class
from widerperson.evaluation.protocols import choose_protocol
from widerperson.evaluation.scoring import score
from widerperson.plugin.datasets.classes import categories_named, learnt_classes
from widerperson.plugin.datasets.split import named_id, read_split, split_of


def detection_rows(predicted: Mapping[str, Any]) -> Floats:
    """mmdet's predictions for one image as rows of `x1 y1 x2 y2 score`, to 0.01 px."""
    boxes, scores = (predicted[key].cpu().double().numpy() for key in ("bboxes", "scores"))
    return np.column_stack([boxes.round(2), scores])


@METRICS.register_module()
class MissRateMetric(BaseMetric):
    """`widerperson.evaluate` on a `PedestrianDataset`, logged as `easy/mr_percent` and so on.

    The truth is read from the dataset's files, not from the resized boxes of the pipeline. After a
    run, the main process has `detections`, and `result` unless the split is unlabelled. Both are
    of people alone; for a dataset of all classes, the result also has each one's COCO AP.

    Of several datasets, each has a metric: `dataset` says where its split is, and `prefix` is its
    name. Resolving a config sets both.
    """

    default_prefix = ""

    def __init__(
        self, protocol: str | None = None, dataset: Mapping[str, Any] | None = None, **settings: Any
    ) -> None:
        # "gpu" gathers through the process group; "cpu" needs a disk that all machines share.
        super().__init__(**{"collect_device": "gpu", **settings})
        self.protocol, self.dataset = protocol, dataset
        self.detections: Detections | None = None
        self.result: Result | None = None

    @property
    def dataset_meta(self) -> Any:
        return self._dataset_meta

    @dataset_meta.setter
    def dataset_meta(self, meta: Any) -> None:
        """Set when the loop is built, so a protocol that is refused costs no training."""
        self._dataset_meta = meta
        if meta and "annotations" in meta and self.truth.labelled:
            choose_protocol(self.protocol, self.truth)

    @property
    def is_held_out(self) -> bool:
        return bool((self.dataset or self.dataset_meta)["hold_out"])

    @cached_property
    def truth(self) -> Annotations:
        if self.dataset:
            return split_of(self.dataset).truth
        if "annotations" not in self.dataset_meta:
            raise InputError("MissRateMetric needs a dataset of type PedestrianDataset.")
        return read_split(self.dataset_meta["annotations"], self.dataset_meta["hold_out"]).truth

    def process(self, data_batch: object, data_samples: Sequence[Mapping[str, Any]]) -> None:
        for sample in data_samples:
            found = sample["pred_instances"]
            labels = found["labels"].cpu().numpy()
            self.results.append((sample["img_id"], detection_rows(found), labels))

    def compute_metrics(self, results: list[tuple[ImageId, Floats, Ints]]) -> dict[str, float]:
        if self.dataset:
            own = {named_id(self.prefix, image.id): image.id for image in self.truth.images}
            results = [(own[name], rows, labels) for name, rows, labels in results if name in own]
        person = self.dataset_meta.get("person_label", 0)
        people = {name: rows[labels == person] for name, rows, labels in results}
        self.detections = Detections.from_images(people, source="the model's output")
        if not self.truth.labelled:
            return {}
        self.result = score(self.truth, self.detections, choose_protocol(self.protocol, self.truth))
        figures = {}
        if len(classes := self.dataset_meta["classes"]) > 1:
            by_class = ap_by_label(self.truth, classes, results)
            self.result = replace(self.result, coco_ap_percent=by_class)
            figures["coco/mAP_percent"] = self.result.coco_map_percent or 0.0
        return figures | {
            f"{name}/{key}": getattr(subset, key)
            for name, subset in self.result.subsets.items()
            for key in ("mr_percent", "ap_percent", "recall_percent", "ji_percent")
            if getattr(subset, key) is not None
        }


def miss_rate_metrics(loop: Any) -> list[MissRateMetric]:
    """Those of a validation or test loop, if there is one: one for each dataset."""
    metrics = loop.evaluator.metrics if loop else []
    return [metric for metric in metrics if isinstance(metric, MissRateMetric)]


def ap_by_label(
    truth: Annotations, classes: Sequence[str], results: Sequence[tuple[ImageId, Floats, Ints]]
) -> dict[str, float]:
    """COCO's AP for each class, from each image's id, rows and labels. `classes` name those."""
    position = {image.id: at for at, image in enumerate(truth.images)}
    numbers = categories_named(classes, truth)
    found: dict[int, dict[int, Floats]] = {number: {} for number in learnt_classes(truth)}
    for name, rows, labels in results:
        for label in np.unique(labels):
            if (number := numbers[label]) is not None:
                found[number][position[name]] = rows[labels == label]
    known = {truth.class_names[number] for number in numbers if number is not None}
    return {name: ap for name, ap in ap_by_class(truth, found).items() if name in known}
