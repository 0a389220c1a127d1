"""What a model remembers of its training images, so that it is never scored on them."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from widerperson.data import Annotations, Bools, read_annotations
from widerperson.data.holding_out import held_out
from widerperson.errors import InputError, some_of
from widerperson.plugin.datasets.split import Split

log = logging.getLogger(__name__)

_HASH_DIGITS = 16


@dataclass(frozen=True)
class SeenImages:
    hashes: Sequence[str] = ()  # of each image, with those of any model that it was fine-tuned from
    hold_out: float | None = None  # the share of its dataset that was set aside
    fingerprint: str | None = None  # of the whole split, which is all that some checkpoints have

    @classmethod
    def of(cls, meta: Mapping[str, Any]) -> "SeenImages":
        """From a checkpoint's `meta`. The earliest only name their dataset, which may be gone."""
        stated = meta["dataset_meta"] if isinstance(meta.get("dataset_meta"), dict) else {}
        if "data_fingerprint" not in meta and "annotations" in stated:
            with suppress(InputError):
                return cls(short_hashes(Split(read_annotations(**stated["annotations"])).samples))
        hashes = meta.get("training_images", ())
        return cls(hashes, stated.get("hold_out"), None if hashes else meta.get("data_fingerprint"))

    def require_unseen(self, split: Split, name: str | None = None) -> tuple[Annotations, int]:
        """The images to score, and how many of them were trained on.

        That is none, unless the user's `name` for the split says `train`. Of the dataset that a
        share was held out from, only that share is scored.
        """
        truth = split.truth
        if not truth.labelled or not (is_seen := self._among(split)).any():
            return truth, 0
        if "train" in (name or "").lower():
            return truth, int(is_seen.sum())
        with suppress(InputError):
            if self.hold_out and not is_seen[is_held := held_out(truth, self.hold_out)].any():
                log.info(f"Scoring the {is_held.sum():,} images that were held out from training.")
                return replace(truth.of_images(is_held), split="val"), 0
        raise InputError(
            f"{truth.source}: the model was trained on {is_seen.sum():,} of these {len(is_seen):,} "
            f"images ({some_of([each.name for each in compress(split.files, is_seen)])}), so its "
            "score would mean nothing. Use other images, or train with --hold-out 0.2. To see how "
            "well it fits its training images, give --split train."
        )

    def _among(self, split: Split) -> Bools:
        if self.hashes:
            return np.isin(short_hashes(split.samples), list(filter(None, self.hashes)))
        is_whole = self.fingerprint and self.fingerprint == fingerprint([split_record(split)])
        return np.full(len(split.truth.images), bool(is_whole))


def short_hashes(samples: Sequence[str]) -> list[str]:
    return [sample[-_HASH_DIGITS:] for sample in samples]


def split_record(split: Split, fraction: float = 1, seed: int = 0) -> list[object]:
    return [split.truth.sha256(), split.samples, [float(fraction), float(seed)]]


def fingerprint(records: Sequence[object]) -> str:
    """Of the training annotations and images, wherever they lie."""
    return hashlib.sha256(json.dumps(records).encode()).hexdigest()
