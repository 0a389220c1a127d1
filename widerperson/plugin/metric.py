"""The evaluator as an mmdet metric."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from widerperson.data import Annotations, Detections, ImageId, read_annotations
from widerperson.data.model import Floats
from widerperson.errors import InputError
from widerperson.evaluation import Result, evaluate


def detection_rows(predicted: Mapping[str, Any]) -> Floats:
    """mmdet's predictions for one image as rows of `x1 y1 x2 y2 score`, to 0.01 px."""
    boxes, scores = (predicted[key].cpu().double().numpy() for key in ("bboxes", "scores"))
    return np.column_stack([boxes.round(2), scores])


@METRICS.register_module()
class MissRateMetric(BaseMetric):
    """`widerperson.evaluate` on a `PedestrianDataset`, logged as `easy/mr_percent` and so on.

    The truth is read from the dataset's files, not from the resized boxes of the pipeline. After a
    run, the main process has `detections`, and `result` unless the split is unlabelled.
    """

    default_prefix = ""

    def __init__(self, protocol: str | None = None, **settings: Any) -> None:
        # "gpu" gathers through the process group; "cpu" needs a disk that all machines share.
        super().__init__(**{"collect_device": "gpu", **settings})
        self.protocol = protocol
        self.detections: Detections | None = None
        self.result: Result | None = None

    @cached_property
    def truth(self) -> Annotations:
        if "annotations" not in self.dataset_meta:
            raise InputError("MissRateMetric needs a dataset of type PedestrianDataset.")
        return read_annotations(**self.dataset_meta["annotations"])

    def process(self, data_batch: object, data_samples: Sequence[Mapping[str, Any]]) -> None:
        self.results += [(s["img_id"], detection_rows(s["pred_instances"])) for s in data_samples]

    def compute_metrics(self, results: list[tuple[ImageId, Floats]]) -> dict[str, float]:
        self.detections = Detections.from_images(dict(results), source="the model's output")
        if not self.truth.labelled:
            return {}
        self.result = evaluate(self.truth, self.detections, protocol=self.protocol)
        return {
            f"{name}/{key}": getattr(subset, key)
            for name, subset in self.result.subsets.items()
            for key in ("mr_percent", "ap_percent", "recall_percent")
            if subset.targets
        }
