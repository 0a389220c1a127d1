"""The tables of detectors' scores and errors, and of proposals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from widerperson.analysis import Diagnosis, ProposalRecall
from widerperson.analysis.diagnosis import Bin
from widerperson.evaluation import Comparison, Result
from widerperson.evaluation.intervals import MIN_IMAGES
from widerperson.report.table import INTERVAL, Cell, Table

KIND_NAMES = {"lost_to_nms": "lost to NMS"}
_POINTS = {"fppi_0.1": "0.1 FPPI", "fppi_1": "1 FPPI", "best_f1": "the best F1"}
_ON_GROUPS = (
    "Each group is scored alone. With under 100 images an interval is too narrow, and one short "
    "video has none."
)


def result_table(result: Result) -> Table:
    size = f" at {'x'.join(map(str, result.input_size))}" if result.input_size else ""
    title = f"{result.model or 'Detections'}{size} on {_split(result)}"
    title += f", {result.detections:,} detections, truth {result.truth_sha256[:8]}"
    others = _other_rates(result)
    rows: list[list[Cell]] = [
        [name, subset.targets, subset.mr_percent, *(getattr(subset, key) for key in others)]
        for name, subset in result.subsets.items()
    ]
    bold = frozenset((row, 2) for row in range(len(rows)))
    notes = [result.note_on_scores] if result.note_on_scores else []
    if (best := result.best_f1).score is not None:
        notes.append(
            f"On {result.widest_subset}, the best F1 is {best.f1_percent:.1f}%, at a score "
            f"threshold of {best.score:.4g}: {best.missed_percent:.1f}% are missed, with "
            f"{best.fppi:.2f} false positives per image."
        )
    if seen := result.training_images:
        notes.append(f"{seen:,} of the images are the model's own training images.")
    if by_class := result.coco_ap_percent:
        notes.append(f"COCO's mAP over {len(by_class)} classes: {result.coco_map_percent:.2f}%.")
    return Table(
        "scores",
        title,
        ["subset", "targets", "MR %", *others.values()],
        rows,
        " ".join(notes),
        bold,
    )


def _split(result: Result) -> str:
    split = f"{result.dataset} {result.matches.truth.split}".strip()
    return f"{split}: {result.protocol} protocol, {result.images:,} images"


def group_table(result: Result) -> Table:
    rows: list[list[Cell]] = [
        [value, group.images, name, own.targets, own.mr_percent, own.mr_interval_percent]
        for value, group in (result.groups or {}).items()
        for name, own in group.subsets.items()
        if own.targets or name == group.widest_subset
    ]
    return Table(
        "groups",
        f"MR by {result.by}",
        [str(result.by), "images", "subset", "targets", "MR %", INTERVAL],
        rows,
        _ON_GROUPS,
        frozenset((row, 4) for row in range(len(rows))),
    )


def group_tables(comparison: Comparison) -> list[Table]:
    """`interval_table` and `difference_table` for all groups, with a first column for the group."""

    def joined(table_of: Callable[[Comparison], Table], title: str, note: str) -> Table:
        whole, tables = table_of(comparison), map(table_of, comparison.groups.values())
        rows = [[v, *row] for v, t in zip(comparison.groups, tables, strict=True) for row in t.rows]
        rows = [row for row in rows if row[4] is not None]  # which is so with no targets
        columns = [str(comparison.by), *whole.columns]
        return Table(f"{whole.name}_by_group", title, columns, rows, note, decimals=whole.decimals)

    if not comparison.groups:
        return []
    scores = joined(interval_table, f"MR by {comparison.by}", _ON_GROUPS)
    untested = f"A group of under {MIN_IMAGES} images, or of one short video, is not tested."
    differences = joined(difference_table, f"Differences in MR by {comparison.by}", untested)
    return [scores, differences] if comparison.differences else [scores]


def threshold_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [subset, name, _POINTS[kind], each.score, each.missed_percent, each.fppi, each.f1_percent]
        for subset in comparison.any_result.subsets
        for name, result in comparison.results.items()
        for kind, each in (result.subsets[subset].operating_points or {}).items()
    ]
    columns = ["subset", "detector", "for", "score", "missed %", "FPPI", "F1 %"]
    note = "The detections with this score or more are kept."
    return Table("operating_points", "Operating points", columns, rows, note, digits={"score": 4})


def _other_rates(result: Result) -> dict[str, str]:
    """The heading of each of a subset's figures that follow MR."""
    rates = {"ap_percent": "AP %", "recall_percent": "recall %"}
    return rates | {"ji_percent": "JI %"} if result.matches.rules.has_jaccard_index else rates


def miss_rate_table(comparison: Comparison) -> Table:
    """The table of a paper: a row for each detector, and the best of each subset in bold.

    Published figures follow under a rule. They are marked, and are never the best.
    """
    subsets = list(comparison.any_result.subsets)
    rates = [[r.subsets[s].mr_percent for s in subsets] for r in comparison.results.values()]
    bold = frozenset(
        (row, 1 + column)
        for row, own in enumerate(rates)
        for column, rate in enumerate(own)
        if rate is not None and len(rates) > 1 and rate == min(r[column] or 0 for r in rates)
    )
    rows: list[list[Cell]] = [
        [name, *own] for name, own in zip(comparison.results, rates, strict=True)
    ]
    title = "Log-average miss rate (MR, %); lower is better"
    if not (published := comparison.published):
        return Table("miss_rates", title, ["detector", *subsets], rows, bold=bold)
    return Table(
        "miss_rates",
        title,
        ["detector", *subsets, "source"],
        [
            *([*row, "measured here"] for row in rows),
            *(
                [p.name, *map(p.mr_percent.get, subsets), f"published, {p.source}"]
                for p in published
            ),
        ],
        "Published figures were not measured here. They have no interval, and no difference from "
        "them is tested.",
        bold,
        rule_above=len(rows),
    )


def interval_table(comparison: Comparison) -> Table:
    shared = comparison.any_result
    others = _other_rates(shared)
    rows: list[list[Cell]] = []
    for subset in shared.subsets:
        for name, result in comparison.results.items():
            own = result.subsets[subset]
            interval = comparison.intervals_percent[name].get(subset, (None, None))
            rates = (getattr(own, key) for key in others)
            rows.append([subset, name, own.targets, own.mr_percent, interval, *rates])
    drawn = f"{comparison.resamples:,} resamples of {comparison.units.describe()}"
    notes = [] if comparison.units.is_one_video else [f"MR's interval comes from {drawn}."]
    notes += comparison.notes_on_intervals()
    notes += [f"{n}: {r.note_on_scores}" for n, r in comparison.results.items() if r.note_on_scores]
    return Table(
        "scores",
        f"{_split(shared)}, truth {shared.truth_sha256[:8]}",
        ["subset", "detector", "targets", "MR %", INTERVAL, *others.values()],
        rows,
        " ".join(notes),
        frozenset((row, 3) for row in range(len(rows))),
    )


def difference_table(comparison: Comparison) -> Table:
    if comparison.units.is_one_video:
        note = "One short video gives no interval, so nothing is tested."
    elif (images := comparison.any_result.images) < MIN_IMAGES:
        note = (
            f"A test needs {MIN_IMAGES} images, and this split has {images}. With so few the "
            "interval is too narrow, so it proves nothing even if it excludes 0."
        )
    else:
        note = "A detector is better if the interval excludes 0. Otherwise it is unclear."
    rows: list[list[Cell]] = [
        [
            *(each.subset, each.first, each.second),
            *(each.points, each.interval_points or (None, None), each.p_value),
            each.better or ("not tested" if each.p_value is None else "unclear"),
        ]
        for each in comparison.differences
    ]
    return Table(
        "differences",
        "Differences in MR, in points, by a paired bootstrap",
        ["subset", "A", "B", "B - A", INTERVAL, "p", "better"],
        rows,
        note,
        decimals={"p": 3},
    )


def error_table(diagnoses: Mapping[str, Diagnosis]) -> Table:
    rows: list[list[Cell]] = []
    for name, each in diagnoses.items():
        for error, costs in (("false positive", each.false_positives), ("miss", each.misses)):
            for kind, cost in costs.items():
                fixed = cost.mr_if_fixed_percent
                gain = max(0.0, each.mr_percent - fixed)
                rows.append([name, error, KIND_NAMES.get(kind, kind), cost.count, fixed, gain])
    first = 1 if len(diagnoses) == 1 else 0  # one detector needs no naming
    return Table(
        "errors",
        f"Errors in {_subset(diagnoses)}, counted at 1 false positive per image",
        ["detector", "error", "kind", "count", "MR % if fixed", "gain"][first:],
        [row[first:] for row in rows],
        "Each kind is fixed alone, so the gains do not add up.",
    )


def _height_label(each: Bin) -> str:
    return f"{each.low}+" if each.high is None else f"{each.low} to {each.high}"


def _density_label(each: Bin) -> str:
    if each.high is None:
        return f"{each.low}+"
    return str(each.low) if each.high == each.low + 1 else f"{each.low} to {each.high - 1}"


@dataclass(frozen=True)
class Binning:
    """One way to sort the targets into bins."""

    name: str  # of the field of `Diagnosis`, and of the table's and the figure's files
    subject: str
    heading: str
    label: Callable[[Bin], str]

    def bins(self, diagnoses: Mapping[str, Diagnosis]) -> dict[str, Sequence[Bin]]:
        return {detector: getattr(each, self.name) for detector, each in diagnoses.items()}


BINNINGS = (
    Binning("by_height", "height", "height (px)", _height_label),
    Binning("by_density", "crowd density", "pedestrians in the image", _density_label),
)


def bin_table(diagnoses: Mapping[str, Diagnosis], by: Binning) -> Table:
    rows: list[list[Cell]] = [
        [by.label(same[0]), same[0].targets, *(each.mr_percent for each in same)]
        for same in zip(*by.bins(diagnoses).values(), strict=True)
    ]
    columns = [by.heading, "targets", *(diagnoses if len(diagnoses) > 1 else ["MR %"])]
    return Table(by.name, f"MR (%) by {by.subject} in {_subset(diagnoses)}", columns, rows)


def _subset(diagnoses: Mapping[str, Diagnosis]) -> str:
    return f"subset {next(iter(diagnoses.values())).subset}"


def proposal_table(recall: ProposalRecall) -> Table:
    rows: list[list[Cell]] = [
        [subset, name, count, *(100 * recall.recall(name, subset, recall.budgets)).tolist()]
        for subset, count in recall.targets.items()
        for name in recall.methods
    ]
    return Table(
        "recall",
        f"Recall (%) at IoU {recall.rules.min_overlap:g} by proposals per image, "
        f"{recall.rules.name} protocol, {len(recall.truth.images):,} images",
        ["subset", "proposals", "targets", *(f"{budget:,}" for budget in recall.budgets)],
        rows,
    )
