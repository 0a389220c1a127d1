"""Train, test, detect, export and study, as library calls."""

from widerperson.extras import hidden, without_collecting

# First, so that a broken install gets our own message. The mm packages would load transformers for
# their language models, which takes seconds.
with hidden("transformers"), without_collecting():
    import widerperson.plugin  # noqa: F401

from widerperson.experiments import light
from widerperson.experiments.configs import load_config, resolve_config
from widerperson.experiments.demo import demo
from widerperson.experiments.detection import detect
from widerperson.experiments.detector import Detector
from widerperson.experiments.exporting import export
from widerperson.experiments.plans import Experiments, benchmark
from widerperson.experiments.proposals import propose
from widerperson.experiments.reproduction import Reproduction
from widerperson.experiments.runs import Run, train
from widerperson.experiments.testing import test

__all__ = [
    "Detector",
    "Experiments",
    "Reproduction",
    "Run",
    "benchmark",
    "demo",
    "detect",
    "export",
    "light",
    "load_config",
    "propose",
    "resolve_config",
    "test",
    "train",
]
