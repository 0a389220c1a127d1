"""Ignore regions for mmdet's own detectors, by the rule in `overlaps.in_ignore_region`.

As they come, they learn those regions as background. Each class here is one of mmdet's with the
rule added, and `check` refuses any other model whose loss does not respond.

| Module      | Covers                                                              |
|-------------|---------------------------------------------------------------------|
| `assigners` | Faster and Cascade R-CNN, RetinaNet, SSD and their like, and RTMDet |
| `dense`     | ATSS, FCOS, GFL and YOLOX                                           |
| `queries`   | DETR, Deformable DETR, DINO, DDQ and their like                     |

`criteria` has the rule for the detectors of transformers, and `HuggingFaceDetector` always uses it.
"""

from functools import cache

from torch import nn

from widerperson.plugin.models.ignoring import assigners, dense, queries

_RULES = (*assigners.RULES, *dense.RULES, *queries.RULES)


def honour_ignore_regions(model: nn.Module) -> None:
    """Give the rule to this one model. `IgnoreRegionsHook` does so for a runner's."""
    for module in model.modules():
        for value in (module, *vars(module).values()):  # an assigner is no module
            for part in value if isinstance(value, list) else [value]:
                kind: type = type(part)
                if (ruled := _with_rules(kind)) is not kind:
                    part.__class__ = ruled


@cache
def _with_rules(kind: type) -> type:
    """A subclass in which each rule stands just above the class of mmdet's that it is for.

    So it applies where that class's own method is reached, and not where `kind` replaces it.
    """
    rules = [each for each in _RULES if issubclass(kind, each.__bases__[-1])]
    if not rules or issubclass(kind, _RULES):
        return kind
    own = [] if any(issubclass(rule, kind) for rule in rules) else [kind]
    return type(kind.__name__, (*own, *rules), dict(__module__=kind.__module__))
