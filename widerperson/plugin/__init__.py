"""Everything registered with mmdet. A config loads it with `custom_imports`."""

from widerperson.plugin import upstream

upstream.install()  # before anything imports mmdet's models

from widerperson.plugin import datasets, models  # noqa: E402
from widerperson.plugin.models import ignoring  # noqa: E402
from widerperson.plugin.runner import hooks, loop, optimizer  # noqa: E402
from widerperson.plugin.runner.runner import PedestrianRunner  # noqa: E402

ignoring.install()
