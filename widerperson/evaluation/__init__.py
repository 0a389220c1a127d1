"""The official miss rate, in NumPy."""

from widerperson.evaluation.protocols import PROTOCOLS, Protocol, Subset
from widerperson.evaluation.result import Result, SubsetResult
from widerperson.evaluation.scoring import evaluate

__all__ = ["PROTOCOLS", "Protocol", "Result", "Subset", "SubsetResult", "evaluate"]
