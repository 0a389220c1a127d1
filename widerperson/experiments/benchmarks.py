"""The paper's three datasets, and testing a model on one that its config is not for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from widerperson.data.formats import citypersons
from widerperson.data.formats.registry import FORMATS
from widerperson.data.searching import find_splits
from widerperson.plugin.runner.config import pedestrian_datasets


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str  # also its folder in data/
    input_size: tuple[int, int]
    scored_split: str
    images: Mapping[str, int]  # by split

    def size_for(self, model: Mapping[str, Any]) -> tuple[int, int] | None:
        """None for a fine-tuned Hugging Face model, which keeps its own as `hf:NAME` does."""
        return None if model.get("type") == "HuggingFaceDetector" else self.input_size


BENCHMARKS = {
    each.name: each
    for each in (
        Benchmark("widerperson", "WiderPerson", (1400, 800), "val", dict(train=8000, val=1000)),
        Benchmark("citypersons", "CityPersons", (2662, 1331), "val", dict(train=2975, val=500)),
        Benchmark("caltech", "Caltech", (1280, 960), "test", dict(train=42_782, test=4024)),
    )
}


def benchmark_in(config: Config, loader: str) -> Benchmark | None:
    """The one whose layout that loader's data has, if any."""
    roots = [
        d.get("data_root") or config.get("data_root") for d in pedestrian_datasets(config, loader)
    ]
    if len(roots) != 1 or not (roots[0] and isinstance(roots[0], str)):
        return None
    if (root := Path(roots[0]).expanduser()).is_file():
        formats = {each.name for each in FORMATS.values() if each.is_annotations(root)}
    else:
        formats = {each.name for each, _ in find_splits(root).values()}
    if (root / citypersons.IMAGES).is_dir():  # perhaps with only val_gt.json, which is COCO
        formats.add("citypersons")
    return next((each for name, each in BENCHMARKS.items() if name in formats), None)


def switch_benchmark(config: Config, benchmark: Benchmark, input_size: object = None) -> None:
    """Test on this benchmark's split, by default at its size. A config that is for it is kept."""
    if (own := config.get("benchmark", "widerperson")) == benchmark.name:
        return
    config.benchmark = benchmark.name
    if size := input_size or benchmark.size_for(config.model):
        config.input_size = size
    for dataset in pedestrian_datasets(config, "test_dataloader"):
        if own in BENCHMARKS and dataset["split"] == BENCHMARKS[own].scored_split:  # not the user's
            dataset["split"] = benchmark.scored_split


def size_if_trained_on(benchmark: Benchmark, meta: Mapping[str, Any]) -> object:
    """The size at which a checkpoint's run validated, if that was on this benchmark."""
    steps = meta.get("test_pipeline", ()) if meta.get("benchmark") == benchmark.name else ()
    return next((step.get("scale") for step in steps if step["type"] == "Resize"), None)
