"""Looking into detectors and datasets: kinds of error, statistics, and the recall of proposals."""

from widerperson.analysis.datasets import Statistics, statistics
from widerperson.analysis.diagnosis import Diagnosis, diagnose
from widerperson.analysis.proposals import ProposalRecall, proposal_recall

__all__ = ["Diagnosis", "ProposalRecall", "Statistics", "diagnose", "proposal_recall", "statistics"]
