"""Everything registered with mmdet. A config loads it with `custom_imports`."""

from widerperson.plugin import upstream

upstream.install()  # before anything imports mmdet's models

from widerperson.plugin import (  # noqa: E402
    dataset,
    hooks,
    loop,
    low_light,
    metric,
    models,
    runner,
    transforms,
)

__all__ = ["dataset", "hooks", "loop", "low_light", "metric", "models", "runner", "transforms"]
