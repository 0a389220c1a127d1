"""The paper's tables: what each needs, doing it once, and the result beside the paper's."""

from widerperson.experiments.reproduction.execution import Reproduction

__all__ = ["Reproduction"]
