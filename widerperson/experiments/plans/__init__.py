"""Plans: models, by datasets, by seeds. Each job is done once, and the results make a table."""

from widerperson.experiments.plans.execution import Experiments, benchmark

__all__ = ["Experiments", "benchmark"]
