"""Everything registered with mmdet. A config loads it with `custom_imports`.

Loading it registers names and mends what `upstream` lists. No model behaves otherwise for that.
"""

from widerperson.plugin import upstream

upstream.install()  # before anything imports mmdet's models

from widerperson.plugin import datasets, models  # noqa: E402
from widerperson.plugin.runner import fusing, hooks, loop, losses, optimizer, provenance  # noqa: E402
from widerperson.plugin.runner.runner import PedestrianRunner  # noqa: E402
