"""What a model remembers of its training images, so that it is never scored on them."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import Annotations, Bools
from widerperson.data.holding_out import held_out
from widerperson.data.searching import is_one_split
from widerperson.errors import InputError, some_of
from widerperson.plugin.datasets.split import Split, read_split
from widerperson.plugin.runner.checkpoints import trained_on

log = logging.getLogger(__name__)

_HASH_DIGITS = 16


@dataclass(frozen=True)
class SeenImages:
    hashes: Sequence[str] = ()  # of each image, with those of any model that it was fine-tuned from
    hold_out: float | None = None  # the share of its dataset that was set aside
    fingerprint: str | None = None  # of the whole split, for a checkpoint that has no hashes

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> "SeenImages":
        """From a checkpoint's `meta`. Earlier ones only name their dataset, which may be gone."""
        if "training_images" in meta:
            return cls(meta["training_images"], (meta.get("dataset_meta") or {}).get("hold_out"))
        hashes: set[str] = set()
        with suppress(InputError):
            if source := trained_on(meta):
                hashes = _hashes_of(source)
            if source and not is_one_split(source["path"]) and Path(source["path"]).is_dir():
                hashes -= _hashes_of(source | dict(split=None))  # copies of these were left out
        return cls(sorted(hashes), None, meta.get("data_fingerprint"))

    def require_unseen(self, split: Split, name: str | None = None) -> tuple[Annotations, int]:
        """The images to score, and how many of them were trained on.

        That is none, unless the user's `name` for the split says `train`. Of the dataset that a
        share was held out from, only that share is scored.
        """
        truth = split.truth
        if not truth.labelled or not (is_seen := self._among(split)).any():
            return truth, 0
        is_asked_for = "train" in (name or "").lower()
        with suppress(InputError):
            if self.hold_out and not is_seen[is_held := held_out(truth, self.hold_out)].any():
                if is_asked_for:
                    return truth.of_images(~is_held), int(is_seen.sum())
                log.info(f"Scoring the {is_held.sum():,} images that were held out from training.")
                return replace(truth.of_images(is_held), split="val"), 0
        if is_asked_for:
            return truth, int(is_seen.sum())
        raise InputError(
            f"{truth.source}: the model was trained on {is_seen.sum():,} of these {len(is_seen):,} "
            f"images ({some_of([each.name for each in compress(split.files, is_seen)])}), so its "
            "score would mean nothing. Use other images, or train with --hold-out 0.2. To see how "
            "well it fits its training images, give --split train."
        )

    def _among(self, split: Split) -> Bools:
        if self.fingerprint and self.fingerprint == fingerprint([split_record(split)]):
            return np.ones(len(split.truth.images), dtype=bool)
        if not self.hashes:
            return np.zeros(len(split.truth.images), dtype=bool)
        return np.isin(short_hashes(split.samples), list(filter(None, self.hashes)))


def _hashes_of(source: Mapping[str, Any]) -> set[str]:
    return set(short_hashes(read_split(source, None).samples))


def short_hashes(samples: Sequence[str]) -> list[str]:
    return [sample[-_HASH_DIGITS:] for sample in samples]


def split_record(split: Split, fraction: float = 1, seed: int = 0) -> list[object]:
    return [split.truth.sha256(), split.samples, [float(fraction), float(seed)]]


def fingerprint(records: Sequence[object]) -> str:
    """Of the training annotations and images, wherever they lie."""
    return hashlib.sha256(json.dumps(records).encode()).hexdigest()
