"""The paper's Figs. 5 to 7: how tall people are, where they stand, and their classes."""

from collections.abc import Mapping

import numpy as np

from widerperson.analysis import Statistics
from widerperson.report import plotting
from widerperson.report.lettering import wrapped
from widerperson.report.page import Figure
from widerperson.report.plotting import finished, line_style, new_plot, styled

_BINS_PER_OCTAVE = 4


@styled()
def scale_figure(datasets: Mapping[str, Statistics]) -> Figure:
    """Each dataset must have a person."""
    # A few specks and giants would otherwise stretch the axis.
    ends = np.array([np.percentile(each.heights_px, [0.1, 99.9]) for each in datasets.values()])
    low, high = np.floor(np.log2([max(1, ends.min()), 2 * max(1, ends.max())]))
    edges = 2 ** np.linspace(low, high, int(high - low) * _BINS_PER_OCTAVE + 1)
    centres = np.sqrt(edges[:-1] * edges[1:])
    canvas, axes = new_plot("height (px)", "probability density, per octave")
    entries = []
    for at, (name, each) in enumerate(datasets.items()):
        # A height is spread over its pixel, or bins that hold one more integer would stand out.
        below = [(edge - each.heights_px + 0.5).clip(0, 1).mean() for edge in edges]
        density, style = np.diff(below) * _BINS_PER_OCTAVE, line_style(at)
        axes.fill_between(centres, density, color=style["color"], alpha=0.08, linewidth=0)
        entries.append((axes.plot(centres, density, **style)[0], name))
    axes.set_xscale("log", base=2)
    axes.set(xlim=(2**low, 2**high), ylim=(0, axes.get_ylim()[1]))
    plotting.plain_numbers(axes.xaxis)
    plotting.legend_below(canvas, entries)
    return finished(canvas, "scale", "The distribution of persons' heights, in quarter octaves.")


@styled()
def location_figure(name: str, dataset: Statistics) -> Figure:
    assert dataset.locations is not None
    assert dataset.aspect
    shape = float(np.clip(1 / dataset.aspect, 0.3, 1.5))
    canvas, axes = new_plot("", "", height_in=0.55 + 2.55 * shape)
    heat = axes.imshow(dataset.locations, "inferno", extent=(0, 1, 1, 0), aspect=shape, vmin=0)
    axes.set(xticks=[], yticks=[])
    plotting.set_title(canvas, name)
    canvas.colorbar(heat, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="persons per image")
    caption = f"{name}: how many persons cover each place, with all images scaled to one size."
    return finished(canvas, f"locations_{name}", caption)


@styled()
def class_figure(name: str, dataset: Statistics) -> Figure:
    counts = [dataset.classes[label] for label in dataset.person_classes]
    shares = [100 * count / dataset.persons for count in counts]
    labels = [wrapped(label, 1.4, 7) for label in dataset.person_classes]
    bar_in = 0.15 + max(plotting.text_height_in(label, 7) for label in labels)
    canvas, axes = new_plot("share of persons (%)", "", height_in=0.85 + bar_in * len(counts))
    bars = axes.barh(range(len(counts)), shares, 0.65, color=plotting.COLOURS[0])
    axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks(range(len(counts)), labels)
    axes.set(xlim=(0, 112), xticks=range(0, 101, 20))
    plotting.set_title(canvas, name)
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    return finished(canvas, f"classes_{name}", f"{name}: the classes that are counted as persons.")
