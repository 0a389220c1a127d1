"""The illumination studies: how a detector fares as the light falls."""

from widerperson.experiments.light.lux import Optics
from widerperson.experiments.light.profiling import AXES, LightProfile, profile, profile_table
from widerperson.experiments.light.sweeping.answer import answer
from widerperson.experiments.light.sweeping.run import sweep
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.experiments.light.sweeping.tables import (
    lowest_level_table,
    missed_table,
    sweep_table,
)
from widerperson.experiments.light.validating import Validation, distance_table, validate
from widerperson.report import Table

__all__ = ["Optics", "Sweep", "answer", "profile", "sweep", "tables", "validate"]

Result = LightProfile | Sweep | Validation


def tables(result: Result) -> list[Table]:
    """Make the tables that a study's command prints."""
    if isinstance(result, LightProfile):
        return [profile_table(result, axis) for axis in AXES]
    if isinstance(result, Sweep):
        modes, lowest = result.modes, lowest_level_table(result)
        by_level = [table(result, mode) for table in (sweep_table, missed_table) for mode in modes]
        return [*by_level, lowest] if lowest else by_level
    return [distance_table(result)]
