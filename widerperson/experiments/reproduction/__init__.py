"""The papers' tables: the WiderPerson paper's are shipped plans, and the other's are studies."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine.dist import is_distributed

from widerperson.errors import InputError
from widerperson.experiments.benchmarks import BENCHMARKS
from widerperson.experiments.plans import Experiments
from widerperson.experiments.reproduction.light import LIGHT_PLANS, LightReproduction
from widerperson.files import StrPath
from widerperson.shipped import plan_names


class Reproduction(Experiments):
    """`Experiments` by the names of shipped plans, or of LIGHT_PLANS.

    Args:
        checkpoint, sensor, iso_table: what the low-light paper's tables study, and with what.
    """

    COMMAND, KNOWN_DATASETS = "reproduce", tuple(BENCHMARKS)

    def __init__(
        self,
        names: Sequence[str],
        *,
        data_roots: Mapping[str, StrPath] | None = None,
        checkpoint: StrPath | None = None,
        sensor: StrPath | None = None,
        iso_table: StrPath | None = None,
        **settings: Any,
    ) -> None:
        names = list(dict.fromkeys([names] if isinstance(names, str) else names))
        for name in names or [""]:
            if name not in (known := [*plan_names(), *LIGHT_PLANS]):
                raise InputError(f"No plan is named {name!r}. There are {', '.join(known)}.")
        lights = [name for name in names if name in LIGHT_PLANS]
        if not lights and (checkpoint or sensor or iso_table):
            raise InputError("--checkpoint, --sensor and --iso-table are for the light tables.")
        if lights == names and (settings.get("base") or settings.get("seeds") not in (None, 1)):
            raise InputError(
                "--seeds and --base are for trainings, and the light tables have none."
            )
        roots = dict(data_roots or {})
        aodraw = roots.pop("aodraw", Path("data", "AODRaw"))
        super().__init__([n for n in names if n not in lights], data_roots=roots, **settings)
        if lights and is_distributed():
            raise InputError("The light tables run in one process. Start them with no launcher.")
        studied = (checkpoint, sensor, iso_table, self._shorten, self._options)
        self.names, self.light = names, LightReproduction(lights, aodraw, *studied)
        self.missing |= {("aodraw", what): why for what, why in self.light.missing().items()}
        self.studies = self.light.studies

    def run(self) -> dict[str, Any]:
        self.check_can_run()
        outcomes = self.light.run(self.work_dir) | super().run()
        return {name: outcomes[name] for name in self.names}
