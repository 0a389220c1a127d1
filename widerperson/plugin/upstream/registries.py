"""Checking a description from a checkpoint before anything is built from it.

mmengine imports and calls any dotted name given as a `type`, imports the package named by a
`_scope_`, and mmcv passes the `type` of an NMS setting to `eval`.
"""

from collections.abc import Iterator
from typing import Any

from mmdet.registry import MODELS, TASK_UTILS, TRANSFORMS, WEIGHT_INITIALIZERS

from widerperson.errors import InputError

NMS_TYPES = ("nms", "soft_nms")
_MMCV_OPS = (*NMS_TYPES, "RoIAlign", "RoIPool")  # looked up by name, in no registry


def require_registered(description: Any, source: object) -> None:
    """Refuse a description that names anything but registered model parts and transforms."""
    for part in nested_dicts(description):
        if part.get("_scope_", "mmdet") != "mmdet":
            raise InputError(f"{source}: names the scope {part['_scope_']!r}, which is not mmdet.")
        if "type" in part and not _is_registered(part["type"]):
            raise InputError(
                f"{source}: needs {part['type']!r}, which is not a registered part. If it is one "
                "of your own, name its module with --import."
            )


def _is_registered(name: object) -> bool:
    if not isinstance(name, str) or not (bare := name.removeprefix("mmdet.")).isidentifier():
        return False
    for registry in (MODELS, TASK_UTILS, TRANSFORMS, WEIGHT_INITIALIZERS):
        registry.import_from_location()
        if bare in registry.module_dict or bare in registry.parent.module_dict:
            return True
    return name in _MMCV_OPS


def nested_dicts(value: Any) -> Iterator[dict[str, Any]]:
    """Every dictionary in a piece of config, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for child in value:
            yield from nested_dicts(child)
