"""A sweep's page, which gives the answer first and the benchmarks' measures last."""

from widerperson.experiments.light.sweeping import figures, tables
from widerperson.experiments.light.sweeping.answer import answer, assumptions, terms
from widerperson.experiments.light.sweeping.scores import Sweep
from widerperson.report import Figure, Page, Section

_PEOPLE = (
    "Each person's image is darkened until their box has the level. That person is the one target, "
    "and AP ignores the other people. False alarms are counted in the whole image."
)
_IMAGES = "Each image is darkened until its mean has the level, and scored by the dataset's rules."


def sweep_page(sweep: Sweep, strip: Figure | None) -> Page:
    modes = sweep.modes
    missed = [figures.missed_figure(sweep), figures.false_alarm_figure(sweep)]
    accuracy = [tables.half_table(sweep), *(tables.sweep_table(sweep, mode) for mode in modes)]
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
            "safe use.",
            [figures.gain_figure(sweep), *accuracy],
        ),
    ]
    return Page(
        f"How much light does the detector “{sweep.study.detector}” need?",
        {},
        [*sweep.study.caveats, *sweep.notes],
        [section for section in sections if section.terms or any(section.items)],
        answer(sweep),
    )
