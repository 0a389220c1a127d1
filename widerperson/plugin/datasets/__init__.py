"""The dataset, its transforms and its metric."""

from widerperson.plugin.datasets import (
    augmentation,
    batches,
    dataset,
    low_light,
    metric,
    transforms,
)
