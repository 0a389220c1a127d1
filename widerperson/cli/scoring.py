"""Commands that score boxes. matplotlib is loaded only for a report."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rawlight.terminal import print_json
from widerperson import analysis, evaluation, read_annotations
from widerperson.cli import options
from widerperson.cli.output import print_tables, result_tables, save_report
from widerperson.evaluation import Comparison, Result
from widerperson.evaluation.intervals import DEFAULT_RESAMPLES
from widerperson.evaluation.scoring import grouped
from widerperson.report import Table
from widerperson.report import detector_tables as tables

_FORMATS = "COCO results, dtboxes, or the text files of WiderPerson, Caltech, YOLO or MOT."
Errors = Annotated[
    bool, Option("--errors", help="Also print the kinds of error, and MR by height and density.")
]
ErrorsIn = Annotated[
    str | None,
    Option(metavar="SUBSET", help="The subset whose errors are sorted. Default: hard or all."),
]


def evaluate(
    truth: options.Truth,
    detections: Annotated[Path, Argument(help=_FORMATS)],
    split: options.Split = None,
    protocol: options.ProtocolName = None,
    subsets: options.Subsets = None,
    by: options.By = None,
    errors: Errors = False,
    errors_in: ErrorsIn = None,
    report: options.Report = None,
    names: options.Names = None,
    as_json: options.AsJson = False,
    images: options.Images = None,
    person_category: options.PersonCategory = None,
    category_id: options.CategoryId = None,
    imports: options.Imports = None,
) -> None:
    """Score any detector's output with the official miss rate."""
    [name] = options.named_files([detections], names)
    result = evaluation.evaluate(
        read_annotations(truth, split, person_category, images),
        detections,
        protocol=protocol,
        subsets=subsets or (),
        category_id=category_id,
    )
    result = grouped(replace(result, model=name), by)
    diagnoses = _diagnoses({name: result}, errors, errors_in)
    if as_json:
        print_json(result.to_dict() | ({"errors": diagnoses[name].to_dict()} if diagnoses else {}))
    else:
        print_tables(*result_tables(result), *_error_tables(diagnoses))
    if report:
        _save_detector_report(Comparison.of({name: result}, by=by), errors_in, report)


def compare(
    truth: options.Truth,
    detections: Annotated[list[Path], Argument(help=f"For each detector: {_FORMATS}")],
    split: options.Split = None,
    protocol: options.ProtocolName = None,
    subsets: options.Subsets = None,
    by: options.By = None,
    resamples: Annotated[int, Option(help="Of the images, or of the videos.")] = DEFAULT_RESAMPLES,
    seed: Annotated[int, Option(help="Of the resamples.")] = 0,
    published: Annotated[
        list[str] | None,
        Option(
            metavar="NAME:SUBSET=MR,...",
            help="Add a paper's figures as a marked row, as in CSP:reasonable=11.0. Repeatable.",
        ),
    ] = None,
    paper: Annotated[
        bool, Option("--paper", help="Add the WiderPerson paper's figures for this split.")
    ] = False,
    errors: Errors = False,
    errors_in: ErrorsIn = None,
    report: options.Report = None,
    names: options.Names = None,
    as_json: options.AsJson = False,
    images: options.Images = None,
    person_category: options.PersonCategory = None,
    category_id: options.CategoryId = None,
    imports: options.Imports = None,
) -> None:
    """Give each detector's miss rate with a 95% interval, and say which differences are real."""
    by_name = options.named_files(detections, names)
    comparison = evaluation.compare(
        read_annotations(truth, split, person_category, images),
        by_name,
        resamples=resamples,
        seed=seed,
        protocol=protocol,
        subsets=subsets or (),
        category_id=category_id,
        published=published or (),
        paper=paper,
        by=by,
    )
    diagnoses = _diagnoses(comparison.results, errors, errors_in)
    if as_json:
        content = comparison.to_dict()
        for name, diagnosis in diagnoses.items():
            content["detectors"][name]["errors"] = diagnosis.to_dict()
        print_json(content)
    else:
        differences = [tables.difference_table(comparison)] if comparison.differences else []
        beside = [tables.miss_rate_table(comparison)] if comparison.published else []
        scores = tables.interval_table(comparison)
        groups = tables.group_tables(comparison)
        print_tables(scores, *differences, *beside, *groups, *_error_tables(diagnoses))
    if report:
        _save_detector_report(comparison, errors_in, report)


def recall(
    truth: options.Truth,
    proposals: Annotated[list[Path], Argument(help=f"For each method: {_FORMATS}")],
    split: options.Split = None,
    protocol: options.ProtocolName = None,
    subsets: options.Subsets = None,
    iou: Annotated[float, Option(help="The IoU from which a target is covered.")] = 0.5,
    report: options.Report = None,
    names: options.Names = None,
    as_json: options.AsJson = False,
    images: options.Images = None,
    person_category: options.PersonCategory = None,
    category_id: options.CategoryId = None,
    imports: options.Imports = None,
) -> None:
    """Give recall against the number of proposals per image."""
    found = analysis.proposal_recall(
        read_annotations(truth, split, person_category, images),
        options.named_files(proposals, names),
        min_iou=iou,
        protocol=protocol,
        subsets=subsets or (),
        category_id=category_id,
    )
    if as_json:
        print_json(found.to_dict())
    else:
        print_tables(tables.proposal_table(found))
    if report:
        from widerperson.report.reports import proposal_report

        save_report(proposal_report(found), report)


def _diagnoses(
    results: Mapping[str, Result], wanted: bool, subset: str | None
) -> dict[str, analysis.Diagnosis]:
    if not (wanted or subset):
        return {}
    return {name: analysis.diagnose(result, subset) for name, result in results.items()}


def _error_tables(diagnoses: Mapping[str, analysis.Diagnosis]) -> list[Table]:
    if not diagnoses:
        return []
    binned = [tables.bin_table(diagnoses, by) for by in tables.BINNINGS]
    return [tables.error_table(diagnoses), *binned]


def _save_detector_report(comparison: Comparison, errors_in: str | None, path: Path) -> None:
    from widerperson.report.reports import detector_report

    save_report(detector_report(comparison, errors_in), path)
