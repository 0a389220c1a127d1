"""What each kind of report holds. Importing this loads matplotlib."""

import logging
from collections.abc import Mapping

from widerperson.analysis import Diagnosis, ProposalRecall, Statistics, diagnose, error_kinds
from widerperson.evaluation import Comparison
from widerperson.report import dataset_figures
from widerperson.report import detector_figures as figures
from widerperson.report import detector_tables as tables
from widerperson.report.crops import Cropper
from widerperson.report.dataset_tables import dataset_tables
from widerperson.report.page import Figure, Page, Section

log = logging.getLogger(__name__)

_CURVES = (
    "MR is the geometric mean of the miss rate at nine points of the shaded range, from 0.01 to 1 "
    "false positives per image."
)
_INTERVALS = (
    "The intervals say how much MR would vary on other images of the same kind. They do not cover "
    "the variation between training runs."
)
_KINDS = (
    "A false positive is a duplicate if it is on a target that was already found, a localisation "
    f"error if its IoU with an annotated box is {error_kinds.MIN_NEAR_IOU} or more, and otherwise "
    "background. A miss is lost to NMS if a neighbour's detection overlaps it by "
    f"{error_kinds.NMS_IOU} or more; else small, under {error_kinds.SMALL_UNDER_PX} px; else "
    f"occluded, under {error_kinds.OCCLUDED_UNDER:.0%} visible; else other."
)
_ESTIMATED = " This data states no visibility, so it is estimated from the people in front."
_BINS = (
    "Each bin's targets are counted at the nine score thresholds of the whole subset, so bins can "
    "be compared with each other. One miss rate of 0 makes a small bin's MR 0."
)


def detector_report(comparison: Comparison, errors_in: str | None = None) -> Page:
    """Scores, curves, and the errors in one subset; `diagnose` says which by default."""
    shared, names = comparison.any_result, list(comparison.results)
    scored = [name for name, subset in shared.subsets.items() if subset.targets]
    differences = tables.difference_table(comparison) if comparison.differences else None
    scores = [tables.miss_rate_table(comparison), tables.interval_table(comparison), differences]
    scores += [tables.threshold_table(comparison), *tables.group_tables(comparison)]
    sections = [Section("Scores", _INTERVALS, scores)]
    notes = [f"{name}: {text}" for name in names for text in comparison.results[name].warnings()]
    notes += comparison.warnings()
    if scored:
        diagnoses = {name: diagnose(r, errors_in) for name, r in comparison.results.items()}
        curves = [figures.miss_rate_figure(comparison, subset) for subset in scored]
        sections += [Section("Curves", _CURVES, curves), *_error_sections(diagnoses)]
    facts = {
        "Dataset": shared.dataset or "not named",
        "Truth": f"{shared.matches.truth.source.name}, hash {shared.truth_sha256[:8]}",
        "Images": f"{shared.images:,}",
        "Protocol": shared.protocol,
    }
    title = f"Miss rate of {' and '.join(names) if len(names) < 3 else f'{len(names)} detectors'}"
    return Page(title, facts, notes, sections)


def _error_sections(diagnoses: Mapping[str, Diagnosis]) -> list[Section]:
    truth = next(iter(diagnoses.values())).matches.truth
    kinds = [
        tables.error_table(diagnoses),
        figures.gain_figure(diagnoses),
        *(figures.false_positive_figure(name, each) for name, each in diagnoses.items()),
    ]
    bins = [
        *(figures.bin_figure(diagnoses, by) for by in tables.BINNINGS),
        *(tables.bin_table(diagnoses, by) for by in tables.BINNINGS),
    ]
    return [
        Section("Kinds of error", _KINDS + ("" if truth.states_visibility else _ESTIMATED), kinds),
        Section("Height and density", _BINS, bins),
        _worst_errors(diagnoses),
    ]


def _worst_errors(diagnoses: Mapping[str, Diagnosis]) -> Section:
    sheets: list[Figure | None] = []
    faults: list[str] = []
    for name, diagnosis in diagnoses.items():
        cropper = Cropper(diagnosis)
        present = int(cropper.has_image.sum())
        sheets += [cropper.false_positives(name), cropper.misses(name)]
        faults += cropper.faults
    truth = diagnosis.matches.truth
    if not present:
        example = truth.images[0].path
        text = f"For crops, give --images the folder that holds {example} and the other images."
    elif present < len(truth.images):
        text = f"From the {present:,} of {len(truth.images):,} images that were found."
    else:
        text = "A background error that shows a real person is a gap in the annotations."
    if present and cropper.videos:
        text += " An error that repeats in the frames of a video is shown once."
    if faults:
        text += f" Some images could not be used. {faults[0]}"
        log.warning("%s", text)
    elif not present:
        log.info("%s", text)
    return Section("Worst errors", text, sheets)


def dataset_report(datasets: Mapping[str, Statistics], with_sum: bool = False) -> Page:
    """Datasets side by side, by name. `with_sum` is for the splits of one."""
    counted = "Persons and ignore regions are counted as in the WiderPerson paper's Tables I to IV."
    sections = [Section("Counts", counted, dataset_tables(datasets, with_sum))]
    if peopled := {name: each for name, each in datasets.items() if each.persons}:
        plots = [dataset_figures.scale_figure(peopled)]
        plots += [
            dataset_figures.location_figure(name, each)
            for name, each in peopled.items()
            if each.locations is not None
        ]
        plots += [
            dataset_figures.class_figure(name, each)
            for name, each in peopled.items()
            if len(each.person_classes) > 1
        ]
        sections.append(Section("Distributions", "After the paper's Figs. 5 to 7.", plots))
    notes = [f"Left out of {name}: {text}" for name, d in datasets.items() for text in d.left_out]
    facts = {
        name: f"{each.format} format, {each.images:,} images" for name, each in datasets.items()
    }
    return Page("Dataset statistics", facts, notes, sections)


def proposal_report(recall: ProposalRecall) -> Page:
    """One method's subsets share a plot. Several methods get a plot for each subset."""
    methods, subsets = recall.methods, recall.targets
    if len(methods) == 1:
        by_title = {method: {s: (method, s) for s in subsets} for method in methods}
    else:
        by_title = {subset: {m: (m, subset) for m in methods} for subset in subsets}
    plots = [figures.recall_figure(recall, lines, title) for title, lines in by_title.items()]
    text = "An image's proposals are taken from the best score down, and each covers one target."
    facts = {
        "Truth": f"{recall.truth.source.name}, hash {recall.truth.sha256()[:8]}",
        "Images": f"{len(recall.truth.images):,}",
        "Protocol": recall.rules.name,
    }
    section = Section("Recall", text, [tables.proposal_table(recall), *plots])
    return Page("Recall of proposals", facts, list(recall.warnings()), [section])
