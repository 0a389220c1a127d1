"""Resuming an iteration-based run.

mmengine loads, and throws away, every earlier batch. It also takes the learning rate and schedule
from the checkpoint, so that changing them in the config has no effect and no warning.
"""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count, islice, repeat
from typing import Any

from mmengine.runner import IterBasedTrainLoop, Runner
from torch.utils.data import DataLoader


class _NoBatches(list[object]):
    """Stands in for a loader while mmengine's constructor starts iterating over it."""

    def __init__(self, dataset: object) -> None:
        self.dataset = dataset


class IndexSkippingLoop(IterBasedTrainLoop):
    """Goes on with the batch that an unbroken run would take next, having skipped only indices."""

    def __init__(self, runner: Runner, dataloader: Any, **settings: Any) -> None:
        own_seeds = runner.cfg.get("randomness", {}).get("diff_rank_seed", False)
        loader = runner.build_dataloader(dataloader, seed=runner.seed, diff_rank_seed=own_seeds)
        super().__init__(runner, _NoBatches(loader.dataset), **settings)
        self.dataloader: DataLoader[Any] = loader

    def run(self) -> Any:
        rest = copy.copy(self.dataloader)
        indices = chain.from_iterable(map(self._epoch_of_indices, count()))
        vars(rest)["batch_sampler"] = islice(indices, self.iter, self.max_iters)
        self.dataloader_iterator = chain(repeat(None, self.iter), rest)  # None is skipped for free
        return super().run()

    def _epoch_of_indices(self, epoch: int) -> Any:
        batches = self.dataloader.batch_sampler
        if set_epoch := getattr(getattr(batches, "sampler", None), "set_epoch", None):
            set_epoch(epoch)
        return batches


@contextmanager
def schedule_replayed(runner: Runner) -> Iterator[None]:
    """Round a resume that skips the schedulers: bring the config's schedule to the resumed step."""
    settings = [
        {key: value for key, value in group.items() if key != "params"}
        for group in runner.optim_wrapper.param_groups
    ]
    yield
    for group, configured in zip(runner.optim_wrapper.param_groups, settings, strict=True):
        group.update(configured)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a scheduler that steps before the optimiser has
        for _ in range(runner.iter):
            for scheduler in runner.param_schedulers:
                scheduler.step()
