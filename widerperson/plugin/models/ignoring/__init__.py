"""Ignore regions for mmdet's own detectors, by the rule in `overlaps.in_ignore_region`.

As they come, they learn those regions as background. Loading the plugin changes that, in memory,
for the classes below and for whatever inherits their loss. `check` refuses any other model whose
loss does not respond.

| Module      | Covers                                                              |
|-------------|---------------------------------------------------------------------|
| `assigners` | Faster and Cascade R-CNN, RetinaNet, SSD and their like, and RTMDet |
| `dense`     | ATSS, FCOS, GFL and YOLOX                                           |
| `queries`   | DETR, Deformable DETR, DINO, DDQ and their like                     |
"""

from widerperson.plugin.models.ignoring import assigners, dense, queries


def install() -> None:
    for family in (assigners, dense, queries):
        family.install()
