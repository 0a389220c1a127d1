"""Plots of detectors' miss rates and errors, and of proposals' recall."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import NullLocator

from widerperson.analysis import Diagnosis, ProposalRecall
from widerperson.analysis.diagnosis import key
from widerperson.analysis.error_kinds import NO_ERROR, FalsePositive
from widerperson.data import Floats
from widerperson.evaluation import Comparison
from widerperson.evaluation.curves import Curve
from widerperson.report import plotting
from widerperson.report.detector_tables import KIND_NAMES, Binning
from widerperson.report.page import Figure
from widerperson.report.plotting import finished, line_style, new_plot, styled

_FPPI_SHOWN = (1e-3, 10.0)
_MISS_RATE_TICKS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.64, 0.8, 1)
_HATCHES = ("", "//////", "......", "xxxxxx")  # for when the colours come round again
MIN_BIN_TARGETS = 20  # with fewer, one found person can bring a geometric mean to 0


@dataclass(frozen=True)
class MissRateCurve:
    name: str
    mr_percent: float
    fppi: Floats
    miss_rates: Floats


def miss_rate_figure(comparison: Comparison, subset: str) -> Figure:
    curves = [
        MissRateCurve(name, figures.mr_percent or 0, *_steps(figures.curve))
        for name, result in comparison.results.items()
        if (figures := result.subsets[subset]).curve
    ]
    shared = comparison.any_result.subsets[subset]
    return curves_figure(subset, curves, shared.definition, shared.targets)


@styled()
def curves_figure(
    subset: str, curves: Sequence[MissRateCurve], definition: str, targets: int
) -> Figure:
    """The Caltech benchmark's plot, with the worst detector first in its legend."""
    canvas, axes = new_plot("false positives per image", "miss rate")
    axes.axvspan(0.01, 1, color="0.96", zorder=0)
    entries, lowest = [], 1.0
    for at, curve in enumerate(curves):
        rates = curve.miss_rates
        [line] = axes.plot(curve.fppi, rates.clip(1e-6), drawstyle="steps-post", **line_style(at))
        entries.append((curve.mr_percent, line, f"{curve.mr_percent:.2f}%  {curve.name}"))
        lowest = min(lowest, rates[rates > 0].min(initial=1))
    bottom = max(_MISS_RATE_TICKS[0], min(0.8 * lowest, 0.4))
    ticks = [
        t for t in _MISS_RATE_TICKS if t >= bottom and (bottom > 0.02 or t not in (0.4, 0.64, 0.8))
    ]
    axes.set(xscale="log", yscale="log", xlim=_FPPI_SHOWN, ylim=(bottom, 1.02), yticks=ticks)
    axes.yaxis.set_minor_locator(NullLocator())
    plotting.plain_numbers(axes.xaxis)
    plotting.plain_numbers(axes.yaxis)
    entries.sort(key=lambda entry: -entry[0])
    plotting.legend_below(canvas, [entry[1:] for entry in entries])
    plotting.set_title(canvas, subset)
    caption = f"{subset}: {definition}; {targets:,} targets."
    return finished(canvas, f"miss_rate_{subset}", caption)


def _steps(curve: Curve) -> tuple[Floats, Floats]:
    """The curve's corners within the plot. It runs on to 1 FPPI, as MR takes it to."""
    counts = np.unique(np.append(curve.fppi, [_FPPI_SHOWN[0], 1]).clip(*_FPPI_SHOWN))
    return counts, curve.lowest_miss_rates(counts.tolist())


@styled()
def false_positive_figure(name: str, diagnosis: Diagnosis) -> Figure | None:
    """The paper's Fig. 11. None with too few false positives to span an axis."""
    images = len(diagnosis.matches.truth.images)
    kinds = diagnosis.false_kinds[diagnosis.false_kinds != NO_ERROR][: int(_FPPI_SHOWN[1] * images)]
    if len(kinds) < 2:
        return None
    totals = np.unique(np.geomspace(1, len(kinds), 400).round().astype(int))
    shares = [100 * np.cumsum(kinds == kind)[totals - 1] / totals for kind in FalsePositive]
    canvas, axes = new_plot("false positives, from the highest score down", "share so far (%)")
    areas = axes.stackplot(totals, shares, colors=("#0072b2", "#f0b44c", "#8fd3bd"), linewidth=0)
    axes.set(xscale="log", xlim=(1, len(kinds)), ylim=(0, 100))
    plotting.set_title(canvas, name)
    axes.grid(False)
    plotting.plain_numbers(axes.xaxis)
    entries = list(zip(areas, map(key, FalsePositive), strict=True))
    marks = [n for n in (images / 100, images) if 1 <= n <= len(kinds)]
    for count in marks:
        axes.axvline(count, color="black", linewidth=0.7, linestyle=":")
    plotting.legend_below(canvas, entries)
    caption = f"{name}: false positives in subset {diagnosis.subset}, by kind."
    if marks:
        caption += " MR reads the ranking from 0.01 to 1 per image, which dotted lines mark."
    return finished(canvas, f"false_positives_{name}", caption)


@styled()
def gain_figure(diagnoses: Mapping[str, Diagnosis]) -> Figure:
    first = next(iter(diagnoses.values()))
    labels = [f"false: {kind}" for kind in first.false_positives]
    labels += [f"missed: {KIND_NAMES.get(kind, kind)}" for kind in first.misses]
    height_in = max(2.7, 1 + 0.7 * len(diagnoses))
    canvas, axes = new_plot("points of MR gained if fixed", "", height_in)
    thickness, entries = 0.8 / len(diagnoses), []
    for at, (name, each) in enumerate(diagnoses.items()):
        costs = [*each.false_positives.values(), *each.misses.values()]
        gains = [max(0.0, each.mr_percent - cost.mr_if_fixed_percent) for cost in costs]
        places = np.arange(len(gains)) - 0.4 + (at + 0.5) * thickness
        colour, hatch = (
            line_style(at)["color"],
            _HATCHES[at // len(plotting.COLOURS) % len(_HATCHES)],
        )
        bars = axes.barh(
            places, gains, thickness, color=colour, hatch=hatch, edgecolor="white", linewidth=0
        )
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=6)
        entries.append((bars[0], name))
    axes.set_yticks(range(len(labels)), labels)
    axes.margins(x=0.12, y=0.02)
    axes.set_xlim(left=0)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    if len(entries) > 1:
        plotting.legend_below(canvas, entries)
    caption = f"What fixing each kind of error alone would gain in subset {first.subset}."
    return finished(canvas, "gains", caption)


@styled()
def bin_figure(diagnoses: Mapping[str, Diagnosis], by: Binning) -> Figure | None:
    """None if no bin has enough targets."""
    bins = by.bins(diagnoses)
    full = [at for at, b in enumerate(next(iter(bins.values()))) if b.targets >= MIN_BIN_TARGETS]
    if not full:
        return None
    shown = {detector: own[full[0] : full[-1] + 1] for detector, own in bins.items()}
    first = next(iter(shown.values()))
    canvas, axes = new_plot(by.heading, "MR (%)")
    entries = [
        (axes.plot([b.mr_percent for b in own], clip_on=False, **line_style(at, True))[0], n)
        for at, (n, own) in enumerate(shown.items())
    ]
    ticks = [by.label(each).replace(" to ", "\N{EN DASH}") for each in first]
    axes.set_xticks(range(len(first)), ticks)
    if len("".join(ticks)) > 36:  # more would touch
        axes.set_xticklabels(ticks, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_ylim(0, min(100, max(1, 1.15 * max(b.mr_percent for o in shown.values() for b in o))))
    plotting.legend_below(canvas, entries)
    caption = (
        f"MR by {by.heading}. Bins at either end with under {MIN_BIN_TARGETS} targets are left out."
    )
    return finished(canvas, by.name, caption)


@styled()
def recall_figure(
    recall: ProposalRecall, lines: Mapping[str, tuple[str, str]], title: str
) -> Figure:
    """The paper's Fig. 4. `lines` maps each label to a method and a subset."""
    canvas, axes = new_plot(
        "proposals per image", f"recall at IoU {recall.rules.min_overlap:g} (%)"
    )
    entries = []
    for at, (label, (method, subset)) in enumerate(lines.items()):
        most = max(1, recall.methods[method].most_per_image)
        budgets = np.unique(np.geomspace(1, most, 300).round().astype(int))
        percent = 100 * recall.recall(method, subset, budgets)
        [line] = axes.plot(budgets, percent, clip_on=False, **line_style(at))
        entries.append((line, f"{percent[-1]:.1f}%  {label}"))
    axes.set(xscale="log", xlim=(1, max(10, recall.budgets[-1])), ylim=(0, 100))
    plotting.set_title(canvas, title)
    plotting.plain_numbers(axes.xaxis)
    plotting.legend_below(canvas, entries)
    caption = f"{title}. The legend gives the recall when every proposal is used."
    return finished(canvas, f"recall_{title}", caption)
