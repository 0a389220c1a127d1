"""Every work-around for mmdet 3.3.0, mmengine 0.10.7 and mmcv-lite 2.1.0.

| Module            | What is broken without it                                               |
|-------------------|-------------------------------------------------------------------------|
| `imports`         | OpenCV, yapf and mmpretrain can fail deep inside an import              |
| `ops`             | mmdet cannot be imported without compiled mmcv, which no longer builds  |
| `ops`             | deformable attention needs compiled mmcv on a GPU                       |
| `configs`         | `_base_ = "mmdet::..."` needs `pkg_resources`, which setuptools dropped |
| `pickles`         | checkpoints do not load on torch 2.6 or later, or else run their code   |
| `registries`      | a `type` can name any importable function                               |
| `heads`           | SSD cannot predict, nor can a DETR with one class                       |
| `inference`       | `init_detector` and `DetInferencer` misread our configs                 |
| `preprocessor`    | every image waits for the device several times                          |
| `resume`          | resuming decodes every image that it skips                              |
| `checkpoint_hook` | old checkpoints are deleted by name, whoever wrote them                 |

All of it happens in memory; no installed file is changed. The last three apply only to a run
whose config names our hooks, loop or runner.
"""

from widerperson.plugin.upstream import imports


def install() -> None:
    imports.require_opencv()
    imports.import_yapf()
    # These import mmengine, and so OpenCV.
    from widerperson.plugin.upstream import configs, ops, pickles

    ops.install()
    imports.check_mmpretrain()
    configs.install()
    pickles.install()
    from widerperson.plugin.upstream import heads, inference  # and these mmdet's models

    heads.install()
    inference.install()
