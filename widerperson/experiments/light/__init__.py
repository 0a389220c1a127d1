"""The illumination studies: how a detector fares as the light falls."""

from widerperson.experiments.light.profiling import profile
from widerperson.experiments.light.sweeping import sweep
from widerperson.experiments.light.validating import validate

__all__ = ["profile", "sweep", "validate"]
