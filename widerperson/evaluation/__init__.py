"""The official miss rate, and its uncertainty, in NumPy."""

from widerperson.evaluation.comparison import Comparison, compare
from widerperson.evaluation.protocols import PROTOCOLS, Protocol, register_protocol
from widerperson.evaluation.published import Published
from widerperson.evaluation.result import Result, SubsetResult
from widerperson.evaluation.scoring import evaluate
from widerperson.evaluation.subsets import Subset

__all__ = [
    "PROTOCOLS",
    "Comparison",
    "Protocol",
    "Published",
    "Result",
    "Subset",
    "SubsetResult",
    "compare",
    "evaluate",
    "register_protocol",
]
