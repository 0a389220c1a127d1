"""Whether darkened people pass for real dark ones (the low-light paper's Tables 3 and 6)."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from widerperson.analysis.light.lone import LonePeople
from widerperson.analysis.light.selection import candidates, disjoint_parts, pair
from widerperson.analysis.light.study import Estimate, Scores, Shot, Study, as_dicts, estimates
from widerperson.data.annotations import Annotations
from widerperson.data.boxes import Floats, Ints, areas_px2
from widerperson.errors import InputError
from widerperson.evaluation.coco_ap import MEASURES

RUNS = 3
POOL_RATIO = 1.5  # dark people to choose from, for each bright one
NORMAL, LOW = "normal_light", "low_light"
REAL = "real"


@dataclass(frozen=True, eq=False)
class Pairs:
    """Rows of the truth: a bright source, and the real dark partner whose light it is given."""

    sources: Ints
    partners: Ints
    runs: Ints  # each pair's
    notes: Sequence[str]


@dataclass(frozen=True)
class Variant:
    by_run: Mapping[str, Sequence[float]]  # AP in percent, by measure
    gaps: Scores  # its mean over the runs less the real one's, in points
    noise_ratio: Estimate  # its pixels' standard deviation over the real ones'

    def mean(self, measure: str) -> float:
        return float(np.mean(self.by_run[measure]))

    def spread(self, measure: str) -> float:
        """The sample standard deviation over the runs."""
        return float(np.std(self.by_run[measure], ddof=1))


@dataclass(frozen=True, eq=False)
class Validation:
    study: Study
    pairs: Pairs
    electrons: Floats  # by row of the truth
    variants: Mapping[str, Variant]  # rawlight's four, and REAL
    notes: Sequence[str]

    @classmethod
    def of(
        cls, study: Study, pairs: Pairs, electrons: Floats, shots: Mapping[str, Sequence[Shot]]
    ) -> "Validation":
        """`shots` has each pair's, by variant."""
        rows = np.concatenate([pairs.sources, pairs.partners])
        resample = study.resampler(study.truth.image_index[rows])
        source_groups, partner_groups = np.split(resample.groups, 2)
        runs = [np.flatnonzero(pairs.runs == run).tolist() for run in range(RUNS)]
        rates, noises = {}, {}
        for name, own in shots.items():
            people = pairs.partners if name == REAL else pairs.sources
            groups = partner_groups if name == REAL else source_groups
            by_run = (
                LonePeople(study, people[at], groups[at]).ap([own[n] for n in at]) for at in runs
            )
            rates[name] = np.array(list(map(resample, by_run)))
            variances = np.array([shot.figures["noise"] for shot in own], dtype=np.float64)
            noises[name] = resample(partial(_mean_of_drawn, variances, groups), most=np.inf)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = {name: (noises[name] / noises[REAL]) ** 0.5 for name in shots}
        variants = {
            name: Variant(
                dict(zip(MEASURES, (100 * rates[name][:, 0].T).tolist(), strict=True)),
                estimates(MEASURES, (rates[name] - rates[REAL]).mean(axis=0)),
                Estimate.of(np.where(np.isfinite(ratios[name]), ratios[name], np.nan)),
            )
            for name in shots
        }
        noisy = {name: sum(s.figures["too_noisy"] for s in own) for name, own in shots.items()}
        notes = [
            f"{count:,} images of {name} are too noisy: the source leaves more read noise than "
            "they should have."
            for name, count in noisy.items()
            if count
        ]
        return cls(study, pairs, electrons, variants, [*pairs.notes, *notes, *resample.warnings()])

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints and `validate.json` holds."""
        truth = self.study.truth

        def person(row: int) -> dict[str, Any]:
            image, box = truth.images[truth.image_index[row]], truth.boxes_xyxy[row].tolist()
            return dict(image_id=image.id, box_xyxy=box, electrons=float(self.electrons[row]))

        listed = zip(self.pairs.runs.tolist(), self.pairs.sources, self.pairs.partners, strict=True)
        return self.study.to_dict() | {
            "notes": list(self.notes),
            "variants": {
                name: {
                    "ap_percent": {
                        m: dict(mean=each.mean(m), spread=each.spread(m), by_run=each.by_run[m])
                        for m in MEASURES
                    },
                    "gap_points": as_dicts(each.gaps),
                    "noise_ratio": asdict(each.noise_ratio),
                }
                for name, each in self.variants.items()
            },
            "pairs": [dict(run=n, source=person(a), partner=person(b)) for n, a, b in listed],
        }


def draw_runs(truth: Annotations, count: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """For each run, the rows of up to `count` bright people and of their pool of dark ones.

    No frame is in two runs, as its slices repeat its people.
    """
    rows, frames = candidates(truth), truth.origin_index()[truth.image_index]
    lights = [LOW if LOW in i.tags else NORMAL * (NORMAL in i.tags) for i in truth.images]
    parts = []
    for tag in (NORMAL, LOW):
        tagged = rows[np.array(lights)[truth.image_index[rows]] == tag]
        if (found := len(np.unique(frames[tagged]))) < RUNS:
            raise InputError(
                f'{truth.source}: has people in {found} frames with "tag": ["{tag}"], and '
                f"{RUNS} runs need {RUNS} or more. Tag each image {NORMAL} or {LOW}."
            )
        parts.append([tagged[at] for at in disjoint_parts(frames[tagged], RUNS, rng)])
    bright, dark = (min(map(len, each)) for each in parts)
    size = max(1, min(count, bright, int(dark / POOL_RATIO)))
    return [(a[:size], b[: round(POOL_RATIO * size)]) for a, b in zip(*parts, strict=True)]


def pair_runs(
    truth: Annotations, runs: Sequence[tuple[Ints, Ints]], electrons: Floats, wanted: int
) -> Pairs:
    areas, paired = areas_px2(truth.boxes_xyxy), []
    for run, (bright, dark) in enumerate(runs):
        sources, partners = pair(areas[bright], electrons[bright], areas[dark], electrons[dark])
        if not len(sources):
            raise InputError(
                f"{truth.source}: in one run, no {LOW} person is darker than a {NORMAL} one. Are "
                "the tags right, and the sensor's gain at each ISO?"
            )
        paired.append(np.array([bright[sources], dark[partners], np.full(len(sources), run)]))
    sources, partners, numbers = np.hstack(paired)
    size = len(runs[0][0])
    notes = [f"There are people for runs of {size:,} only, not {wanted:,}."] * (size < wanted)
    if lone := len(runs) * size - len(sources):
        notes.append(f"{lone:,} people found no darker partner, and are left out.")
    return Pairs(sources, partners, numbers, notes)


def _mean_of_drawn(values: Floats, groups: Ints, draws: Ints) -> Floats:
    """Of those that are not NaN; NaN if none is drawn."""
    is_known = ~np.isnan(values)
    weights = draws[:, groups[is_known]]
    with np.errstate(invalid="ignore"):
        return weights @ values[is_known] / weights.sum(axis=1)
