"""Commands that only read boxes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from widerperson import evaluation
from widerperson.cli.output import AsJson, print_result

PersonCategory = Annotated[
    str | None,
    Option(metavar="NAME", help="The COCO category of people, if not person or pedestrian."),
]


def evaluate(
    truth: Annotated[Path, Argument(help="A dataset's folder, or its annotation file.")],
    detections: Annotated[Path, Argument(help="A submission folder or zip, or COCO results.")],
    split: Annotated[str | None, Option(metavar="NAME", help="Default: val.")] = None,
    protocol: Annotated[
        str | None,
        Option(metavar="NAME", help=f"{' or '.join(evaluation.PROTOCOLS)}. Default: by format."),
    ] = None,
    person_category: PersonCategory = None,
    category_id: Annotated[
        int | None, Option(help="The category of people in detections that have several.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Score any detector's output with the official miss rate."""
    result = evaluation.evaluate(
        truth,
        detections,
        split=split,
        protocol=protocol,
        person_category=person_category,
        category_id=category_id,
    )
    print_result(result, as_json)
