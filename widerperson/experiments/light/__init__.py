"""The illumination studies: how a detector fares as the light falls."""

from widerperson.experiments.light.profiling import AXES, LightProfile, profile, profile_table
from widerperson.experiments.light.sweeping.page import sweep_table
from widerperson.experiments.light.sweeping.run import sweep
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.experiments.light.validating import Validation, distance_table, validate
from widerperson.report import Table

__all__ = ["profile", "sweep", "tables", "validate"]


def tables(result: LightProfile | Sweep | Validation) -> list[Table]:
    """Make the tables that a study's command prints."""
    if isinstance(result, LightProfile):
        return [profile_table(result, axis) for axis in AXES]
    if isinstance(result, Sweep):
        return [sweep_table(result, mode) for mode in result.curves]
    return [distance_table(result)]
