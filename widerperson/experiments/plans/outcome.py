"""A finished plan, as the tables and the page that people read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from widerperson.experiments.plans import plots
from widerperson.experiments.plans.figures import MEAN, Figures, Model, Point
from widerperson.experiments.plans.plan import FPS
from widerperson.outputs import Outputs
from widerperson.report import INTERVAL, Cell, Mean, Page, Section, Table

NOT_THE_PAPERS = "Not comparable with the paper."
_PARAMETERS, _TIME = "parameters (M)", "ms per image"
_ON_RUNS = (
    "Each has final.pth, batch.jpg and training.png. Its on_* folders have the detections, and the "
    "config.py with which `test` and `detect` repeat them."
)


@dataclass(frozen=True)
class Outcome:
    figures: Figures

    @property
    def caveat(self) -> str:
        opening = [NOT_THE_PAPERS] if self.figures.plan.is_a_papers else []
        return " ".join([*opening, *self.figures.caveats]) if self.figures.caveats else ""

    def to_dict(self) -> dict[str, Any]:
        return self.figures.to_dict()

    def table(self) -> Table:
        """As a paper prints it: a row for each model, and a column for each dataset or subset."""
        plan, models = self.figures.plan, self.figures.models
        shown, cells = self._shown(), dict[str, list[Cell]]()
        bold = set()
        for column, (heading, points) in enumerate(shown.items(), start=1):
            own = {point.row: point for point in points if point.ours is not None}
            cells[heading] = [_cell(own.get(model.row)) for model in models]
            if len(own) > 1 and points[0].measure != FPS:
                least = min(point.ours or 0 for point in own.values())
                best = {row for row, point in own.items() if point.ours == least}
                bold |= {(at, column) for at, model in enumerate(models) if model.row in best}
        for heading, points in shown.items() if plan.is_a_papers else ():
            published = {point.row: point.paper for point in points}
            cells[f"paper: {heading}"] = [published.get(model.row) for model in models]
        if not plan.is_a_papers:
            cells[_PARAMETERS] = [model.parameters and model.parameters / 1e6 for model in models]
            cells[_TIME] = [model.ms_per_image for model in models]
        rows = list(zip([model.row for model in models], *cells.values(), strict=True))
        return Table(
            plan.name,
            plan.title,
            ["model", *cells],
            rows,
            self._note(),
            frozenset(bold),
            caveat=self.caveat,
            digits={_PARAMETERS: 3, _TIME: 3},
        )

    def differences(self) -> Table | None:
        """None if no row can be set against the first."""
        rows: list[list[Cell]] = [
            [heading, each.row, each.from_first, each.from_first_interval, _verdict(each)]
            for heading, points in self._shown().items()
            for each in points
            if each.from_first is not None
        ]
        if self.figures.plan.seeds > 1:
            note = "The interval allows for other images and for other seeds."
            if videos := [title for title, own in self.figures.units.items() if own.is_one_video]:
                note += f" On one short video ({', '.join(videos)}) it allows only for seeds."
        else:
            note = "The interval allows for other images. One seed says nothing of other seeds."
        if any(row[3] is None for row in rows):
            note += " There is none for under 20 images, for an MR of 0, or where nothing varies."
        title = f"Differences in MR from {self.figures.models[0].row}, in points"
        columns = ["on", "model", "difference", INTERVAL, "verdict"]
        return (
            Table("differences", title, columns, rows, note, caveat=self.caveat) if rows else None
        )

    def groups(self) -> Table | None:
        rows: list[list[Cell]] = [
            [p.dataset, p.group, p.measure, p.row, _cell(p), p.from_first, p.from_first_interval]
            for p in self.figures.groups
        ]
        columns = ["on", "group", "subset", "model", "MR %", "difference", INTERVAL]
        note = "Each group is scored alone. Differences are from the first row."
        return Table("groups", "MR by group", columns, rows, note) if rows else None

    def tables(self) -> list[Table]:
        return list(filter(None, [self.table(), self.differences(), self.groups()]))

    def save(self, folder: Path, command: str) -> None:
        figures, caveat = self.figures, self.caveat
        shown = {h: points for h, points in self._shown().items() if points[0].measure != FPS}
        scores = [*self.tables(), plots.dots(figures.plan.name, shown, caveat)]
        curves = [plots.curves(figures, *column) for column in figures.columns]
        sections = [
            Section("Scores", "Lower MR is better.", scores),
            Section("Curves", "Each is the mean miss rate of a row's seeds.", curves),
            Section("Details", "Every subset, and what each row ran.", self._details()),
        ]
        facts = {
            title: f"{run.dataset} {run.matches.truth.split}: {run.images:,} images, "
            f"{run.protocol} protocol, truth {run.truth_sha256[:8]}"
            for own in figures.results.values()
            for title, (run, *_) in own.items()
        }
        page = Page(figures.plan.title, facts, self._warnings(), sections)
        save_table(folder / figures.plan.name, command, self.to_dict(), page)

    def _shown(self) -> dict[str, list[Point]]:
        """The points of each column that has any, by its heading."""
        figures, shown = self.figures, {}
        measures = {measure for _, measure in figures.columns}
        for title, measure in figures.columns:
            parts = [title] if len(figures.plan.test) > 1 else []
            parts += [measure] if len(measures) > 1 or not parts else []
            own = [p for p in figures.points if (p.dataset, p.measure) == (title, measure)]
            shown[" ".join(parts)] = own
        return {k: v for k, v in (shown | {MEAN: list(figures.means)}).items() if v}

    def _note(self) -> str:
        figures, plan = self.figures, self.figures.plan
        measures = {measure for _, measure in figures.columns}
        subset = f" on the subset {min(measures)}" if len(measures) == 1 else ""
        notes = [f"Log-average miss rate (MR){subset}, in percent; lower is better."]
        if any(point.spread is not None for point in figures.points):
            notes.append(
                f"Trained rows give the mean and standard deviation of {plan.seeds} seeds."
            )
        if figures.means and len(figures.columns) > len(plan.test):
            notes.append("The mean is of each dataset's first column.")
        if coco := [m.row for m in figures.models if (m.first_weights or "").endswith("(COCO)")]:
            notes.append(f"COCO is extra training data for {', '.join(coco)}.")
        if FPS in measures or not plan.is_a_papers:
            devices = sorted({device for model in figures.models for device in model.devices})
            notes.append(f"Speed is the model's alone, on {' and '.join(devices)}.")
        return " ".join([*notes, plan.note]).strip()

    def _details(self) -> list[Table]:
        points = [p for p in self.figures.points if p.by_seed and p.measure != FPS]
        scores: list[list[Cell]] = [
            [p.row, p.dataset, p.measure, _cell(p), p.ap_percent, _thresholds(p)] for p in points
        ]
        columns = ["model", "dataset", "subset", "MR %", "AP %", "threshold of best F1, by seed"]
        if self.figures.plan.is_a_papers:
            columns.append("MR - paper's")
            scores = [[*r, p.to_dict()["difference"]] for r, p in zip(scores, points, strict=True)]
        models: list[list[Cell]] = [
            [m.row, ", ".join(m.trained_on) or None, m.first_weights, _sizes(m), _options(m)]
            for m in self.figures.models
        ]
        runs: list[list[Cell]] = [
            [model.row, seed, str(Path(file).parent)]
            for model in self.figures.models
            for seed, file in enumerate(model.checkpoints)
        ]
        settings = ["model", "trained on", "first weights", "input size", "options"]
        return [
            Table("all_subsets", "All subsets", columns, scores),
            Table("models", "Models", settings, models),
            *([Table("runs", "Runs", ["model", "seed", "folder"], runs, _ON_RUNS)] if runs else []),
        ]

    def _warnings(self) -> list[str]:
        figures = self.figures
        notes = [self.caveat] if self.caveat else []
        for title, units in figures.units.items():
            is_told = units.is_one_video and figures.plan.seeds > 1  # under the differences
            notes += [] if is_told else [f"{title}: {text}" for text in units.warnings()]
        for row, own in figures.results.items():
            for title, runs in own.items():
                notes += [f"{row} on {title}: {text}" for run in runs for text in run.doubts()]
        return list(dict.fromkeys(notes))


def save_table(stem: Path, command: str, content: dict[str, Any], page: Page) -> None:
    """Write `STEM.json`, `STEM.html`, and the tables and plots in `STEM_files/`."""
    with (outputs := Outputs(stem.parent, command)).locked(wait=True):
        outputs.write_json(stem.with_name(f"{stem.name}.json"), content, indent=2)
        page.save(stem.with_name(f"{stem.name}.html"))


def _cell(point: Point | None) -> Cell:
    if point is None or point.ours is None:
        return None
    return point.ours if point.spread is None else Mean(point.ours, point.spread)


def _verdict(point: Point) -> str:
    if not (interval := point.from_first_interval):
        return "not tested"
    return "better" if interval[1] < 0 else "worse" if interval[0] > 0 else "unclear"


def _sizes(model: Model) -> str | None:
    sizes = ("x".join(map(str, size)) for size in model.input_sizes.values() if size)
    return ", ".join(dict.fromkeys(sizes)) or None


def _options(model: Model) -> str | None:
    return " ".join(f"{key}={value}" for key, value in model.options.items()) or None


def _thresholds(point: Point) -> str:
    return ", ".join("-" if each is None else f"{each:.3g}" for each in point.thresholds)
