"""Detectors of several classes: what their labels stand for, and which of them is people."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import DATASETS
from mmengine.config import Config

from widerperson.data import Annotations, aodraw
from widerperson.data.coco import PERSON_NAMES
from widerperson.errors import InputError, some_of
from widerperson.plugin.upstream.registries import nested_dicts


def learnt_classes(truth: Annotations) -> list[int]:
    """The category of each label of a detector that learns them all."""
    return sorted(number for number, name in truth.class_names.items() if name != aodraw.IGNORE)


def require_classes(config: Config, names: Sequence[str]) -> None:
    for part in nested_dicts(config.model):
        if part.get("num_classes", len(names)) != len(names):
            count = "one" if len(names) == 1 else len(names)
            raise InputError(
                f"The config gives {part.get('type', 'the model')} {part['num_classes']} classes, "
                f"but the data has {count}, {some_of(names)}. Set num_classes={len(names)}."
            )


def person_label(meta: Mapping[str, Any], config: Config, source: object) -> int:
    """From the checkpoint's names, the config's `person_label` or its dataset's names, in turn."""
    counts = {part["num_classes"] for part in nested_dicts(config.model) if "num_classes" in part}
    if counts == {1}:
        return 0
    saved = meta["dataset_meta"] if isinstance(meta.get("dataset_meta"), dict) else {}
    names = saved.get("classes") or saved.get("CLASSES") or meta.get("CLASSES")
    labels = (saved.get("person_label"), _position(names), config.get("person_label"))
    label = next((each for each in labels if each is not None), None)
    for part in nested_dicts(config.get("test_dataloader")) if label is None and not names else ():
        if "pipeline" in part and "type" in part:
            stated = getattr(DATASETS.get(part["type"]), "METAINFO", {}) | (
                part.get("metainfo") or {}
            )
            label = _position(stated.get("classes"))
    if not (isinstance(label, int) and 0 <= label < max(counts, default=label + 1)):
        raise InputError(
            f"{source}: does not say which of its classes is people. Give its label, counted from "
            "0, as in --cfg-options person_label=0."
        )
    return label


def _position(names: object) -> int | None:
    listed = [str(name).lower() for name in names] if isinstance(names, list | tuple) else []
    return next((listed.index(name) for name in PERSON_NAMES if name in listed), None)
