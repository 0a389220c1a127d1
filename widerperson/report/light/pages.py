"""What each study's page holds."""

from widerperson.analysis.light.profile import Profile
from widerperson.analysis.light.study import Study
from widerperson.analysis.light.sweep import Sweep
from widerperson.analysis.light.validation import Validation
from widerperson.report.light import figures, tables
from widerperson.report.page import Figure, Page, Section
from widerperson.report.table import Table

_PEOPLE = (
    "Each person's image is darkened until their box has the level. That person is the one target, "
    "other people are ignored, and any other detection is a false positive."
)
_IMAGES = "Each image is darkened until its mean has the level, and scored by the dataset's rules."
_INTERVALS = (
    " The intervals say how much a figure would vary on other frames of the same kind. They do not "
    "cover an error in the sensor's gain, which moves every level alike."
)


def sweep_page(sweep: Sweep, strip: Figure | None) -> Page:
    verdict = " ".join(tables.half_sentence(sweep, mode) for mode in sweep.curves)
    method = (_IMAGES if sweep.rules else _PEOPLE) + _INTERVALS
    by_mode: list[Figure | Table] = [
        *(figures.sweep_figure(sweep, mode) for mode in sweep.curves),
        *(tables.sweep_table(sweep, mode) for mode in sweep.curves),
    ]
    sections = [
        Section(
            "Where it goes blind", verdict, [figures.gain_figure(sweep), tables.half_table(sweep)]
        ),
        Section("One person", "From their own light down, developed to sRGB.", [strip]),
        Section("Every level", method, by_mode),
    ]
    facts = _facts(sweep.study, f"The {sweep.rules.name} protocol" if sweep.rules else None)
    notes = [*sweep.study.caveats, *sweep.notes]
    return Page(f"{sweep.study.detector} as the light falls", facts, notes, sections)


def profile_page(profile: Profile) -> Page:
    data = [figures.people_figure(profile), figures.balance_figure(profile)]
    plots = [figures.profile_figure(profile, axis) for axis in tables.AXES]
    text = (
        f"On all the people, mAP is {profile.overall['mAP'].value:.1f}%. A true positive counts in "
        f"its target's interval, and a false positive in that of its own box.{_INTERVALS}"
    )
    sections = [
        Section("The data", "A person's light is the mean over all the sites of their box.", data),
        Section(
            "Accuracy", text, [*plots, *(tables.profile_table(profile, a) for a in tables.AXES)]
        ),
    ]
    notes = [*profile.study.caveats, *profile.notes]
    return Page(
        f"{profile.study.detector} by light and size", _facts(profile.study), notes, sections
    )


def validation_page(validation: Validation) -> Page:
    method = (
        "Each bright person is darkened to the electrons of a real dark one of like area. Error "
        "bars that overlap do not show that two are alike: the gap's interval says how far apart "
        "they may be. Plain variants scale the noise down with the light, and noise-aware ones add "
        "what a sensor would have. Those with -gain take only the partner's gain, plain keeps the "
        "source's, and noise-aware takes the partner's read noise and levels too."
    )
    plots = [figures.variant_figure(validation), figures.pairs_figure(validation)]
    sections = [
        Section("Distance from the real", method, [tables.distance_table(validation)]),
        Section("Every threshold", "", [*plots, tables.variant_table(validation)]),
    ]
    study = validation.study
    title = f"Darkened and real people, as {study.detector} sees them"
    return Page(title, _facts(study), [*study.caveats, *validation.notes], sections)


def _facts(study: Study, scoring: str | None = None) -> dict[str, str]:
    return {
        "Truth": f"{study.truth.source.name}, hash {study.truth.sha256()[:8]}",
        "Images in the split": f"{len(study.truth.images):,}",
        "Sensor": study.sensor,
        **({"Precision": study.precision} if study.precision else {}),
        "Scoring": scoring or f"COCO's AP, on detections from a score of {study.min_score:g}",
    }
