"""A sweep's page, which gives the answer first and the benchmarks' measures last."""

from widerperson.experiments.light.sweeping import figures, tables
from widerperson.experiments.light.sweeping.answer import answer, assumptions, gain_modes, terms
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.report import Figure, Page, Section
from widerperson.report.table import significant

_PEOPLE = (
    "Each person's image is darkened until their box has the level. That person is the one target, "
    "other people are ignored, and any other detection is a false alarm."
)
_IMAGES = "Each image is darkened until its mean has the level, and scored by the dataset's rules."


def sweep_page(sweep: Sweep, strip: Figure | None) -> Page:
    modes = gain_modes(sweep)
    missed = [figures.missed_figure(sweep), figures.false_alarm_figure(sweep)]
    accuracy = [figures.gain_figure(sweep), *(figures.sweep_figure(sweep, mode) for mode in modes)]
    sections = [
        Section("As the light falls", "", [*missed, tables.lowest_level_table(sweep)]),
        Section("What this assumes", "", [], assumptions(sweep)),
        Section("Terms", "", [], terms(sweep)),
        Section("One person", "From full light down, as the detector saw them.", [strip]),
        Section(
            "Every level",
            _IMAGES if sweep.rules else _PEOPLE,
            [tables.missed_table(sweep, mode) for mode in modes],
        ),
        Section(
            "Where accuracy halves",
            "This is the low-light paper's measure, for comparing detectors. It is no limit for "
            f"safe use. {' '.join(half_sentence(sweep, mode) for mode in modes)}",
            [*accuracy, tables.half_table(sweep), *(tables.sweep_table(sweep, m) for m in modes)],
        ),
    ]
    return Page(
        f"How much light does the detector “{sweep.study.detector}” need?",
        {},
        [*sweep.study.caveats, *sweep.notes],
        [section for section in sections if section.terms or any(section.items)],
        answer(sweep),
    )


def half_sentence(sweep: Sweep, mode: str) -> str:
    """Say at what light the headline measure falls to half of its value in full light."""
    measure, curve = sweep.measures[0], sweep.curves[mode]
    half = curve.half_levels_e[measure]
    brightest, darkest = (significant(curve.falling[at].electrons) for at in (0, -1))
    what = f"accuracy (100 - {measure} MR)" if sweep.rules else measure
    if half.lies == "nowhere":
        return f"With {mode} gain, nothing can halve: nobody is found even in full light."
    if half.lies == "under":
        return f"With {mode} gain, {what} has not halved at {darkest} electrons per pixel."
    if half.value is None:
        return f"With {mode} gain, {what} has already halved at {brightest} electrons per pixel."
    sentence = f"With {mode} gain, {what} halves at {significant(half.value)} electrons per pixel"
    if not sweep.has_intervals:
        return f"{sentence}."
    low = significant(half.low) if half.low else f"under {darkest}"
    high = significant(half.high) if half.high else f"over {brightest}"
    return f"{sentence} (95% interval: {low} to {high})."
