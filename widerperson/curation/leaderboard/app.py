"""The leaderboard's page, and the same for scripts as JSON."""

import hashlib
import threading
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from flask import Flask, request
from werkzeug.exceptions import HTTPException

from widerperson.curation.database import checked_name
from widerperson.curation.leaderboard.board import Board, Contest, OverLimitError, Submission
from widerperson.curation.leaderboard.judging import (
    CURVE_FPPI,
    MAX_UPLOAD_BYTES,
    check_can_judge,
    judge,
)
from widerperson.curation.leaderboard.standings import placing, standings_page
from widerperson.curation.serving import Address, guarded_app, person_for
from widerperson.data import Annotations
from widerperson.data.reading import existing
from widerperson.data.searching import find_splits
from widerperson.errors import InputError
from widerperson.evaluation import Protocol
from widerperson.evaluation.protocols import choose_protocol
from widerperson.evaluation.scoring import labelled_truth
from widerperson.files import StrPath
from widerperson.report import Page

_TEMPLATE = "curation/leaderboard/leaderboard.html"
_SENT_AGAIN = "This had already been submitted, so it did not count towards the limit."
_NO = ("", "0", "no", "false", "off")
_FORM_BYTES = 2**16  # of the upload's other fields


def leaderboard_app(
    truth: StrPath,
    database: StrPath,
    *,
    split: str | None = None,
    protocol: str | None = None,
    person_category: str | None = None,
    title: str | None = None,
    rank_by: str | None = None,
    per_day: int | None = None,
    address: Address = Address(),  # noqa: B008  it is frozen
) -> Flask:
    """Make the server. The split is by default `test`.

    A setting that is None stays as the database has it. At first, entries are ranked by `hard` or
    else the first subset, and each person has 3 a day.
    """
    if per_day is not None and per_day < 1:
        raise InputError(f"The limit is {per_day} a day; it must be 1 or more.")
    is_new = not Path(database).expanduser().exists()  # a start that fails makes no database
    held = None if is_new else Board(database, create=True).held_contest()
    earlier = held or Contest("Leaderboard", "", "", 0, "hard")
    person_category = person_category or earlier.person_category
    held_out, split = _held_out(existing(truth).absolute(), split, person_category, earlier)
    if not protocol and earlier.truth_sha256 == held_out.sha256():
        protocol = earlier.protocol
    rules = choose_protocol(protocol, held_out)
    check_can_judge(held_out, rules)
    scored = rules.subsets_with_targets(held_out)
    ranked_by = rank_by or next(
        name for name in (earlier.ranked_by, "hard", *scored) if name in scored
    )
    if ranked_by not in scored:
        raise InputError(f"Rank by a subset that has targets: {', '.join(scored)}.")
    contest = Contest(
        title or earlier.title,
        held_out.sha256(),
        rules.name,
        len(held_out.images),
        ranked_by,
        per_day or earlier.per_day,
        split,
        person_category,
    )
    board = Board(database, create=True)
    board.hold(contest)
    return _app(board, held_out, rules, address)


def _held_out(
    truth: Path, split: str | None, person_category: str | None, earlier: Contest
) -> tuple[Annotations, str | None]:
    """And the split to remember. Earlier releases kept none, so theirs is found by its hash."""
    read = partial(labelled_truth, truth, person_category=person_category)
    splits = find_splits(truth)
    split = split or (earlier.split if earlier.split in splits or truth.is_file() else None)
    for name in splits if earlier.truth_sha256 and not split else ():
        with suppress(InputError):
            if (found := read(name)).sha256() == earlier.truth_sha256:
                return found, name
    found = read(split or ("test" if "test" in splits else None))
    return found, found.split if found.split in splits else split


def _app(board: Board, truth: Annotations, rules: Protocol, address: Address) -> Flask:
    app = guarded_app(__name__, address, MAX_UPLOAD_BYTES + _FORM_BYTES)
    scoring, drawing = threading.Lock(), threading.Lock()  # one bounds memory; matplotlib needs one

    @lru_cache(maxsize=1)
    def standings(contest: Contest, numbers: tuple[int, ...]) -> Page:
        return standings_page(contest, board.ranking())

    @app.errorhandler(InputError)
    def refusal(error: InputError) -> tuple[dict[str, Any], int]:
        text = str(error).replace(str(board.path), "The board's database")
        return dict(error=text), 429 if isinstance(error, OverLimitError) else 400

    @app.errorhandler(HTTPException)
    def failure(error: HTTPException) -> tuple[dict[str, Any], int]:
        too_large = f"The upload is past the limit of {MAX_UPLOAD_BYTES // 2**20} MiB."
        return dict(error=too_large if error.code == 413 else error.description), error.code or 500

    @app.get("/")
    def front() -> str:
        contest, ranking = board.contest, board.ranking()
        by_number, said = {entry.number: entry for entry in ranking}, []
        if own := by_number.get(request.args.get("entry", 0, type=int)):
            again = [_SENT_AGAIN] if "again" in request.args else []
            said = [*again, placing(contest, own, len(ranking)), *own.warnings]
        with drawing:
            page = standings(contest, tuple(by_number))
        return page.render(
            _TEMPLATE,
            message=" ".join(said),
            per_day=contest.per_day,
            max_bytes=MAX_UPLOAD_BYTES,
            tokens=not address.is_private,
        )

    @app.get("/api/entries")
    def entries() -> dict[str, Any]:
        listed = list(map(asdict, board.ranking()))
        return asdict(board.contest) | dict(curve_fppi=CURVE_FPPI, entries=listed)

    @app.post("/api/entries")
    def submit() -> tuple[dict[str, Any], int]:
        """A submission that is sent again spends no turn."""
        bearer = request.authorization.token if request.authorization else None
        form = request.form
        secret = form.get("person") if address.is_private else bearer or form.get("token")
        person = person_for(secret, board, address)
        method = checked_name(form.get("method"), "method's name")
        is_anonymous = form.get("anonymous", "no").lower() not in _NO
        if not (upload := request.files.get("file")):
            raise InputError('Attach the submission zip as "file".')
        with scoring:
            content = upload.read()
            sent = Submission(person, method, is_anonymous, hashlib.sha256(content).hexdigest())
            if earlier := board.entry_of(sent):
                return earlier, 200
            board.require_turn(person)
            result = judge(content, truth, rules)
            return result | dict(entry=board.add(sent, result)), 201

    return app
