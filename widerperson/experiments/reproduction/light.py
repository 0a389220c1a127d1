"""The low-light paper's six tables. They train nothing: they study a checkpoint on AODRaw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from rawlight import Profile
from widerperson.data import Annotations, Role, read_annotations
from widerperson.data.formats import aodraw
from widerperson.data.raw.mosaics import find_mosaics
from widerperson.errors import InputError
from widerperson.experiments import light
from widerperson.experiments.light.sweeping.run import PEOPLE
from widerperson.experiments.plans import code, fingerprints
from widerperson.experiments.reproduction import light_outcomes as outcomes
from widerperson.experiments.reproduction import light_paper as paper
from widerperson.experiments.reproduction.light_outcomes import Lines
from widerperson.files import StrPath
from widerperson.plugin.runner.checkpoints import read_checkpoint

CONFIG, SPLIT = "aodraw/cascade_convnext_raw", "test_slices"
LANDSCAPE_PEOPLE = 9650  # in the slices that the paper uses
MIN_SCORE = 0.5  # the paper's
_CODE = (
    *("widerperson.plugin", "widerperson.data.raw", "widerperson.experiments.light"),
    *("widerperson.experiments.detector", "rawlight", "mmdet", "mmcv", "mmengine"),
)
STUDIES: dict[str, Callable[..., Any]] = {
    "profile": light.profile,
    "sweep with fixed gain": partial(light.sweep, gain_modes="fixed"),
    "sweep with the paper's gain": partial(light.sweep, gain_modes="paper"),
    "validate": light.validate,
}


@dataclass(frozen=True)
class LightPlan:
    title: str
    study: str
    axis: str
    lines: Callable[[Any], Lines]


LIGHT_PLANS = {
    "light-table1": LightPlan(
        "Table 1: real people, by their light",
        "profile",
        "electrons",
        partial(outcomes.profile_lines, axis="electrons", paper=paper.BY_ELECTRONS),
    ),
    "light-table2": LightPlan(
        "Table 2: darkened people, with fixed gain",
        "sweep with fixed gain",
        "electrons",
        partial(outcomes.sweep_lines, paper=paper.FIXED_GAIN),
    ),
    "light-table3": LightPlan(
        "Table 3: plain scaling and noise-aware darkening, beside real dark people",
        "validate",
        "variant",
        partial(outcomes.variant_lines, names=paper.NAIVE_VARIANTS, paper=paper.NAIVE),
    ),
    "light-table4": LightPlan(
        "Table 4: real people, by their area",
        "profile",
        "area in px²",
        partial(outcomes.profile_lines, axis="area_px2", paper=paper.BY_AREA),
    ),
    "light-table5": LightPlan(
        "Table 5: darkened people, with adjusted gain",
        "sweep with the paper's gain",
        "electrons",
        partial(outcomes.sweep_lines, paper=paper.ADJUSTED_GAIN),
    ),
    "light-table6": LightPlan(
        "Table 6: four ways to darken, beside real dark people",
        "validate",
        "variant",
        partial(outcomes.variant_lines, names=paper.ALL_VARIANTS, paper=paper.ALL),
    ),
}


@dataclass(frozen=True)
class LightReproduction:
    """Some of LIGHT_PLANS. `shorten` is the share of the people, or of the images, to use."""

    names: Sequence[str]
    root: StrPath
    checkpoint: StrPath | None
    sensor: StrPath | None
    iso_table: StrPath | None
    shorten: float
    options: Mapping[str, Any]

    @property
    def studies(self) -> list[str]:
        return list(dict.fromkeys(LIGHT_PLANS[name].study for name in self.names))

    def missing(self) -> dict[str, str]:
        """Why each thing that is needed cannot be had, with the option that gives it."""
        checks: dict[str, tuple[Callable[[], object], str]] = {
            SPLIT: (
                lambda: find_mosaics(self._truth),
                "Give AODRaw with --data-root aodraw=DIR.",
            ),
            "checkpoint": (
                lambda: read_checkpoint(_given(self.checkpoint)),
                "Give the authors' Cascade R-CNN for RAW slices with --checkpoint FILE.",
            ),
            "sensor": (
                lambda: Profile.read(_given(self.sensor)),
                "AODRaw has no calibration. Give --sensor with a file from `rawlight calibrate`.",
            ),
        }
        missing = {}
        for name, (check, advice) in checks.items() if self.names else ():
            try:
                check()
            except InputError as error:
                missing[name] = f"{error} {advice}".strip()
        return missing

    def run(self, work_dir: Path) -> dict[str, outcomes.LightOutcome]:
        """Each study is run once, resumes by itself, and has its page under `work_dir/light`."""
        done = {}
        for study in self.studies:
            truth = self._truth
            whole = len(truth.images) if study == "profile" else PEOPLE
            result = STUDIES[study](
                self.checkpoint,
                truth,
                limit=max(1, round(self.shorten * whole)),
                config=CONFIG,
                min_score=MIN_SCORE,
                options=self.options,
                sensor=self.sensor,
                iso_table=self.iso_table,
                work_dirs=work_dir / "light" / code.of_packages(_CODE),
            )
            caveats = [*self._caveats, *result.study.caveats]
            for name in (name for name in self.names if LIGHT_PLANS[name].study == study):
                plan = LIGHT_PLANS[name]
                done[name] = outcomes.LightOutcome(
                    name, caveats, plan.title, plan.axis, plan.lines(result)
                )
                done[name].save(work_dir)
        return done

    @cached_property
    def _truth(self) -> Annotations:
        """The paper uses only the landscape frames."""
        truth = read_annotations(self.root, SPLIT)
        return truth.of_images(np.array([aodraw.PORTRAIT not in i.tags for i in truth.images]))

    @cached_property
    def _caveats(self) -> list[str]:
        truth = self._truth
        caveats = [f"The studies are cut to {100 * self.shorten:g}%."] if self.shorten < 1 else []
        if changed := [f"{k}={v}" for k, v in self.options.items() if fingerprints.has_effect(k)]:
            caveats.append(f"Changed: {', '.join(changed)}.")
        if "widerperson_version" in read_checkpoint(_given(self.checkpoint))["meta"]:
            caveats.append("The checkpoint is not the authors'.")
        # The paper does not say whether its count includes those that a border cuts.
        is_person = truth.class_ids == truth.person_class
        counts = [int(is_person.sum()), int((truth.roles == Role.PERSON).sum())]
        if LANDSCAPE_PEOPLE not in counts:
            caveats.append(f"The slices have {counts[1]:,} people, not {LANDSCAPE_PEOPLE:,}.")
        return caveats


def _given(path: StrPath | None) -> StrPath:
    if path is None:
        raise InputError("")
    return path
