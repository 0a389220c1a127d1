"""Everything registered with mmdet. A config loads it with `custom_imports`."""

from widerperson.plugin import upstream

upstream.install()  # before anything imports mmdet's models

from widerperson.plugin import dataset, hooks, loop, metric, models, runner, transforms  # noqa: E402

__all__ = ["dataset", "hooks", "loop", "metric", "models", "runner", "transforms"]
