"""The plot of a training run."""

import io

from matplotlib.figure import Figure as Canvas
from matplotlib.ticker import MaxNLocator

from widerperson.report.plotting import COLUMN_IN, line_style, styled

Series = dict[str, list[tuple[int, float]]]  # by name, each iteration and its value
_MOST_LOSSES = 8  # a DETR has dozens


@styled()
def training_png(losses: Series, mr_percent: Series) -> bytes:
    """The losses, and beside them the MR of each subset if the run was validated."""
    panels = {"loss": dict(list(losses.items())[:_MOST_LOSSES]), "validation MR (%)": mr_percent}
    panels = panels if mr_percent else {"loss": panels["loss"]}
    canvas = Canvas((1.3 * COLUMN_IN * len(panels), 3.4))
    for at, (label, series) in enumerate(panels.items(), start=1):
        axes = canvas.add_subplot(1, len(panels), at, xlabel="iteration", ylabel=label)
        for number, (name, points) in enumerate(series.items()):
            style = line_style(number, markers=len(points) < 30)
            axes.plot([x for x, _ in points], [y for _, y in points], label=name, **style)
        axes.set(xlim=(0, None), ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if series:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=3, frameon=False)
    canvas.savefig(png := io.BytesIO(), format="png", dpi=130)
    return png.getvalue()
