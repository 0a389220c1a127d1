"""The paper's three datasets, and testing a model on one that its config is not for."""

from collections.abc import Mapping
from dataclasses import dataclass

from mmengine.config import Config

from widerperson.plugin.config import pedestrian_datasets


@dataclass(frozen=True)
class Benchmark:
    name: str
    title: str  # also its folder in data/
    input_size: tuple[int, int]
    scored_split: str
    images: Mapping[str, int]  # by split


BENCHMARKS = {
    each.name: each
    for each in (
        Benchmark("widerperson", "WiderPerson", (1400, 800), "val", dict(train=8000, val=1000)),
        Benchmark("citypersons", "CityPersons", (2662, 1331), "val", dict(train=2975, val=500)),
        Benchmark("caltech", "Caltech", (1280, 960), "test", dict(train=42_782, test=4024)),
    )
}


def own_benchmark(config: Config) -> str:
    return config.get("benchmark", "widerperson")


def switch_benchmark(config: Config, benchmark: Benchmark, keep_size: bool) -> None:
    """Test on this benchmark's split, at its size. The protocol follows from the data."""
    if own_benchmark(config) == benchmark.name:
        return
    config.benchmark = benchmark.name
    if not keep_size:
        config.input_size = benchmark.input_size
    for dataset in pedestrian_datasets(config, "test_dataloader"):
        dataset["split"] = benchmark.scored_split
