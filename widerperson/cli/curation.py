"""Commands for a benchmark of one's own. Each loads its libraries only when it is called."""

import logging
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

from rawlight.terminal import print_json
from widerperson.cli.commands import Command, ServerGroup
from widerperson.cli.options import AsJson, Imports, PersonCategory, ProtocolName, Truth
from widerperson.cli.output import print_tables, save_report
from widerperson.errors import InputError
from widerperson.evaluation.result import VERSIONS

log = logging.getLogger(__name__)
annotate = Typer(
    cls=ServerGroup,
    no_args_is_help=True,
    help="Draw and review boxes in a browser.\n\n`annotate SOURCE` is `annotate serve SOURCE`.",
)
leaderboard = Typer(
    cls=ServerGroup,
    no_args_is_help=True,
    help="Score and rank submissions.\n\n`leaderboard TRUTH` is `leaderboard serve TRUTH`.",
)

_ANNOTATIONS, _ENTRIES = Path("annotations.sqlite"), Path("leaderboard.sqlite")
DatabaseFile = Annotated[Path, Option("--database", metavar="FILE", help="Where all is stored.")]
Host = Annotated[str, Option(help="On any address but loopback, each person needs a token.")]
Port = Annotated[int, Option(min=0, max=65535)]
Hosts = Annotated[
    list[str] | None,
    Option("--allow-host", metavar="NAME", help="Answer to this name too, and ask for tokens."),
]
Person = Annotated[str, Argument(help="A name.")]


def curate(
    photos: Annotated[Path, Argument(help="A folder of photos, at any depth.")],
    out: Annotated[Path, Option(metavar="DIR", help="For the manifest and the page of groups.")],
    detections: Annotated[
        Path | None, Option(metavar="FILE", help="As `detect` writes, to drop sparse photos by.")
    ] = None,
    min_people: Annotated[
        int | None, Option(min=0, help="Detections that a photo must have. Default: 10.")
    ] = None,
    min_score: Annotated[
        float | None, Option(help="Of a detection that counts. Default: 0.5.")
    ] = None,
    max_distance: Annotated[
        int | None, Option(help="Bits, of 256, by which two copies may differ. Default: 48.")
    ] = None,
    seed: Annotated[int | None, Option(help="Of the split. Default: 0.")] = None,
    across_splits: Annotated[
        bool, Option("--across-splits", help="PHOTOS is a dataset: list what its splits share.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Update the manifest, keeping splits, edits and settings.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find copies among photos, drop the sparse, and split the rest. No photo is moved."""
    from widerperson.curation.photos import curating, leaks

    if (min_people is not None and not detections) or (detections and across_splits):
        raise InputError("--min-people needs --detections, and neither goes with --across-splits.")
    if across_splits:
        manifest = curating.duplicates_across_splits(
            photos, out, max_distance=max_distance, overwrite=overwrite
        )
    else:
        manifest = curating.curate(
            photos,
            out,
            detections=detections,
            min_people=min_people,
            min_score=min_score,
            max_distance=max_distance,
            seed=seed,
            overwrite=overwrite,
        )
    summary = manifest.summary()
    if as_json:
        print_json(summary)
    elif across_splits:
        print(", ".join(f"{name}: {count:,}" for name, count in summary["splits"].items()))
        print("\n".join(leaks.describe(manifest.leaks())))
    else:
        for key in ("counts", "splits"):
            print(", ".join(f"{name}: {count:,}" for name, count in sorted(summary[key].items())))
    log.info("manifest.json, manifest.csv and groups.html are in %s.", out)


@annotate.command("serve")
def serve_annotation(
    source: Annotated[Path, Argument(help="A folder of photos, `curate`'s output, or a dataset.")],
    database: DatabaseFile = _ANNOTATIONS,
    split: Annotated[
        str | None, Option(metavar="NAME", help="Default: all; a plain folder's is train.")
    ] = None,
    suggestions: Annotated[Path | None, Option(metavar="FILE", help="Detections to offer.")] = None,
    blank: Annotated[
        bool, Option("--blank", help="Take a dataset's photos without boxes.")
    ] = False,
    photos: Annotated[bool, Option("--photos", help="Take any folder for a plain one.")] = False,
    host: Host = "127.0.0.1",
    port: Port = 8410,
    hosts: Hosts = None,
) -> None:
    """Start the page."""
    from widerperson.curation.annotation.app import annotation_app
    from widerperson.curation.serving import Address, serve

    options: dict[str, Any] = dict(split=split, suggestions=suggestions, blank=blank, photos=photos)
    make_app = partial(annotation_app, source, database, **options)
    serve(make_app, Address(host, port, hosts or ()), "annotate", database)


@annotate.command("export")
def export_dataset(
    dest: Annotated[Path, Argument(help="A new folder.")],
    database: DatabaseFile = _ANNOTATIONS,
    only_accepted: Annotated[
        bool, Option("--only-accepted", help="Leave out what has not passed review.")
    ] = False,
) -> None:
    """Write the finished images in WiderPerson's layout, with the test annotations apart."""
    from widerperson.curation.annotation.exporting import export
    from widerperson.curation.annotation.store import Store

    print(export(Store(database), dest, only_accepted).describe())


@annotate.command("score")
def score(
    person: Person,
    reference: Annotated[Path, Argument(help="A dataset with the right boxes.")],
    database: DatabaseFile = _ANNOTATIONS,
    split: Annotated[str | None, Option(metavar="NAME", help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """Hold a newcomer's boxes against a reference set."""
    from widerperson.curation.annotation.grading import grade
    from widerperson.curation.annotation.store import Store

    grades = grade(Store(database), person, reference, split)
    if as_json:
        print_json(VERSIONS | asdict(grades))
    else:
        print_tables(grades.table())


@leaderboard.command("serve", cls=Command)
def serve_leaderboard(
    truth: Truth,
    database: DatabaseFile = _ENTRIES,
    split: Annotated[str | None, Option(metavar="NAME", help="Default: test, or else val.")] = None,
    protocol: ProtocolName = None,
    title: Annotated[str | None, Option(help="Default: Leaderboard.")] = None,
    rank_by: Annotated[
        str | None, Option(metavar="SUBSET", help="Default: hard, or else the protocol's first.")
    ] = None,
    per_day: Annotated[
        int | None, Option(help="The submissions that each person has in a day. Default: 3.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8411,
    hosts: Hosts = None,
    person_category: PersonCategory = None,
    imports: Imports = None,
) -> None:
    """Start the server. Every option for the contest stays as it was last given."""
    from widerperson.curation.leaderboard.app import leaderboard_app
    from widerperson.curation.serving import Address, serve

    scoring: dict[str, Any] = dict(split=split, protocol=protocol, person_category=person_category)
    contest: dict[str, Any] = dict(title=title, rank_by=rank_by, per_day=per_day)
    make_app = partial(leaderboard_app, truth, database, **scoring, **contest)
    serve(make_app, Address(host, port, hosts or ()), "leaderboard", database)


@leaderboard.command("export")
def export_page(
    page: Annotated[Path, Argument(metavar="FILE.html")], database: DatabaseFile = _ENTRIES
) -> None:
    """Write the ranking and its curves as a static page."""
    from widerperson.curation.leaderboard.board import Board
    from widerperson.curation.leaderboard.standings import standings_page

    board = Board(database)
    save_report(standings_page(board.contest, board.ranking()), page)


@leaderboard.command("withdraw")
def withdraw(entry: Annotated[int, Argument(min=1)], database: DatabaseFile = _ENTRIES) -> None:
    """Take an entry off the page."""
    from widerperson.curation.leaderboard.board import Board

    Board(database).withdraw(entry)


@annotate.command("token")
@leaderboard.command("token")
def token(
    context: Context,
    person: Person,
    database: Annotated[Path | None, Option(metavar="FILE", help="The server's.")] = None,
    revoke: Annotated[bool, Option("--revoke", help="Take their token away instead.")] = False,
) -> None:
    """Print a new token for a person, in the place of any that they had."""
    from widerperson.curation.annotation.store import Store
    from widerperson.curation.leaderboard.board import Board

    is_annotator = context.parent and context.parent.info_name == "annotate"
    people = Store(database or _ANNOTATIONS) if is_annotator else Board(database or _ENTRIES)
    if revoke:
        people.revoke_token(person)
    else:
        print(people.new_token(person))
