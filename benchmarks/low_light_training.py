"""What training in low light gains and loses: two whole-image sweeps, compared level by level.

python benchmarks/low_light_training.py PLAIN.pth LOW_LIGHT.pth DATASET FOLDER
"""

import sys
from pathlib import Path

import widerperson
from widerperson.experiments import light
from widerperson.experiments.light.presentation import band, finished_log, log_plot
from widerperson.experiments.light.sweeping.page import half_sentence
from widerperson.experiments.light.sweeping.scores import Level, Sweep
from widerperson.report.plotting import legend_below, line_style, styled

LEVELS_E = (1, 2, 5, 10, 20, 50, 200, 1000)
MODES = ("fixed", "adjusted")


def compared(sweeps: dict[str, Sweep], levels: list[Level]) -> str:
    first = next(iter(sweeps.values()))
    found = {
        n: sweep.detections(level) for (n, sweep), level in zip(sweeps.items(), levels, strict=True)
    }
    gap = widerperson.compare(first.study.truth, found).differences[0]
    before, after = (level.scores[gap.subset].value for level in levels)
    interval = " to ".join(f"{end:+.1f}" for end in gap.interval_points or ()) or "one short video"
    return f"{before:.1f} | {after:.1f} | {gap.points:+.1f} ({interval})"


@styled()
def plot(sweeps: dict[str, Sweep]) -> bytes:
    first = next(iter(sweeps.values()))
    canvas, axes = log_plot("Mean electrons of an image", f"{first.measures[0]} MR (%)")
    entries = []
    for at, (name, sweep) in enumerate(sweeps.items()):
        for mode, dashes, marker in zip(MODES, ("-", "--"), "os", strict=True):
            scores = [level.scores[first.measures[0]] for level in sweep.curves[mode].levels]
            style = line_style(at) | dict(linestyle=dashes, marker=marker)
            entries.append((band(axes, LEVELS_E, scores, True, **style), f"{name}, {mode} gain"))
    axes.set_ylim(0, 100)
    legend_below(canvas, entries)
    return finished_log(canvas, first.study.caveat, "training", "").png


if __name__ == "__main__":
    *checkpoints, dataset, folder = sys.argv[1:]
    sweeps = {
        name: light.sweep(
            checkpoint,
            dataset,
            sensor="generic",
            whole_image=True,
            levels_e=LEVELS_E,
            gain_modes=MODES,
            work_dir=Path(folder, f"sweep_{name.split()[0]}"),
        )
        for name, checkpoint in zip(("plain", "low light"), checkpoints, strict=True)
    }
    for at, electrons in enumerate(LEVELS_E):
        cells = (compared(sweeps, [s.curves[m].levels[at] for s in sweeps.values()]) for m in MODES)
        print(f"| {electrons:,} | {' | '.join(cells)} |")
    print("Own light:", compared(sweeps, [sweep.own_light for sweep in sweeps.values()]))
    for name, sweep in sweeps.items():
        print(name, *(half_sentence(sweep, mode) for mode in MODES), sep="\n  ")
    Path(folder, "inria_light.png").write_bytes(plot(sweeps))
