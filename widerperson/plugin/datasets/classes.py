"""Detectors of several classes: what their labels stand for, and which of them is people."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.registry import DATASETS
from mmengine.config import Config

from widerperson.data import Annotations
from widerperson.data.classes import PERSON_NAMES
from widerperson.data.formats import aodraw
from widerperson.errors import InputError, some_of
from widerperson.plugin.upstream.registries import nested_dicts

log = logging.getLogger(__name__)


def learnt_classes(truth: Annotations) -> list[int]:
    """The category of each label of a detector that learns them all."""
    return sorted(number for number, name in truth.class_names.items() if name != aodraw.IGNORE)


def categories_named(names: Sequence[str], truth: Annotations) -> list[int | None]:
    """The category of each label, by its name. None is for a class that is not to be scored."""
    numbers = learnt_classes(truth)
    if list(names) == [truth.class_names[number] for number in numbers]:  # even if some repeat
        return list(numbers)
    number_of = {_plain(truth.class_names[number]): number for number in numbers}
    return [number_of.get(_plain(name)) for name in names]


def labels_of(
    meta: Mapping[str, Any], config: Config, truth: Annotations, source: object
) -> dict[str, Any]:
    """A checkpoint's `classes` and `person_label`, for scoring it on every class of `truth`.

    One that does not name its classes is taken to have those of `truth`, in the order of their
    ids; but on AODRaw, those of its authors.
    """
    own = {number: truth.class_names[number] for number in learnt_classes(truth)}
    names = _saved_names(meta)
    if _counts(config) - {len(names)} or not names:
        names = aodraw.authors_labels(list(own.values())) or list(own.values())
    require_classes(config, names)
    categories = categories_named(names, truth)
    if lacking := [name for number, name in own.items() if number not in categories]:
        log.warning(
            "%s: has no label for %s, so the mAP leaves that out.", source, some_of(lacking)
        )
    if truth.person_class in categories:
        return dict(classes=tuple(names), person_label=categories.index(truth.person_class))
    return dict(classes=tuple(names), person_label=person_label(meta, config, source))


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
    if (counts := _counts(config)) == {1}:
        return 0
    names = _saved_names(meta)
    labels = (_dataset_meta(meta).get("person_label"), _position(names), config.get("person_label"))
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


def has_several_classes(meta: Mapping[str, Any], config: Config) -> bool:
    return _counts(config) != {1} and len(_saved_names(meta)) != 1


def _counts(config: Config) -> set[int]:
    return {part["num_classes"] for part in nested_dicts(config.model) if "num_classes" in part}


def _dataset_meta(meta: Mapping[str, Any]) -> dict[str, Any]:
    return meta["dataset_meta"] if isinstance(meta.get("dataset_meta"), dict) else {}


def _saved_names(meta: Mapping[str, Any]) -> list[str]:
    saved = _dataset_meta(meta)
    names = saved.get("classes") or saved.get("CLASSES") or meta.get("CLASSES")
    return list(map(str, names)) if isinstance(names, list | tuple) else []


def _plain(name: str) -> str:
    """So that COCO's `wine glass` is AODRaw's `wine_glass`."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _position(names: object) -> int | None:
    listed = [str(name).lower() for name in names] if isinstance(names, list | tuple) else []
    return next((listed.index(name) for name in PERSON_NAMES if name in listed), None)
