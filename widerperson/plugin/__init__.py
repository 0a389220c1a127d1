"""Everything registered with mmdet. A config loads it with `custom_imports`."""

from widerperson.plugin import upstream

upstream.install()  # before anything imports mmdet's models

from widerperson.plugin import (  # noqa: E402
    augmentation,
    dataset,
    hooks,
    ignoring,
    loop,
    low_light,
    metric,
    models,
    optimizer,
    runner,
    transforms,
)

ignoring.install()

__all__ = [
    "augmentation",
    "dataset",
    "hooks",
    "loop",
    "low_light",
    "metric",
    "models",
    "optimizer",
    "runner",
    "transforms",
]
