"""The dataset, its transforms and its metric."""

from widerperson.plugin.datasets import augmentation, dataset, low_light, metric, transforms
