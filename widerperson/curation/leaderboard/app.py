"""The leaderboard's page, and the same for scripts as JSON."""

import hashlib
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from flask import Flask, Response, jsonify, redirect, request
from werkzeug.exceptions import HTTPException

from widerperson.curation.database import checked_name
from widerperson.curation.leaderboard.board import (
    PER_DAY,
    Board,
    Contest,
    OverLimitError,
    Standing,
    Submission,
)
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
    earlier = held or Contest("Leaderboard", "", "", 0, "hard", PER_DAY)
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
    title, per_day = title or earlier.title, per_day or earlier.per_day
    contest = Contest(
        title, held_out.sha256(), rules.name, len(held_out.images), ranked_by, per_day
    )
    board = Board(database, create=True)
    board.hold(replace(contest, split=split, person_category=person_category))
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

    def page(
        ranking: Sequence[Standing], message: str = "", is_error: bool = False, own: int = 0
    ) -> str:
        """After a refusal the form is as it was, or an anonymous entry might be sent named."""
        is_read = is_error and (request.content_length or 0) <= MAX_UPLOAD_BYTES
        form = request.form if is_read else {}
        with drawing:
            shown = standings(board.contest, tuple(entry.number for entry in ranking))
        return shown.render(
            _TEMPLATE,
            message=message,
            is_error=is_error,
            own=own,
            form=form,
            max_bytes=MAX_UPLOAD_BYTES,
            tokens=not address.is_private,
        )

    def submit() -> tuple[int, bool]:
        """The entry's number, and whether it is new. A submission sent again spends no turn."""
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
            if number := board.entry_of(sent):
                return number, False
            board.require_turn(person)
            return board.add(sent, judge(content, truth, rules)), True

    @app.errorhandler(InputError)
    @app.errorhandler(HTTPException)
    def refusal(error: InputError | HTTPException) -> tuple[Response | str, int]:
        text = str(error).replace(str(board.path), "The board's database")
        status = 429 if isinstance(error, OverLimitError) else 400
        if isinstance(error, HTTPException):
            text, status = error.description or "", error.code or 500
        if status == 413:
            text = f"The upload is past the limit of {MAX_UPLOAD_BYTES // 2**20} MiB."
        is_form = request.endpoint == "submit_form" and status != 403
        return page(board.ranking(), text, is_error=True) if is_form else jsonify(
            error=text
        ), status

    @app.get("/")
    def front() -> str:
        wanted, ranking = request.args.get("entry", type=int), board.ranking()
        if not (entry := next((each for each in ranking if each.number == wanted), None)):
            return page(ranking)
        again = [_SENT_AGAIN] if "again" in request.args else []
        said = [*again, placing(board.contest, entry, len(ranking)), *entry.warnings]
        return page(ranking, " ".join(said), own=entry.number)

    @app.post("/")
    def submit_form() -> Any:
        number, is_new = submit()
        return redirect(f"./?entry={number}{'' if is_new else '&again'}", 303)

    @app.get("/api/entries")
    def entries() -> dict[str, Any]:
        listed = list(map(asdict, board.ranking()))
        return asdict(board.contest) | dict(curve_fppi=CURVE_FPPI, entries=listed)

    @app.post("/api/entries")
    def submit_json() -> tuple[dict[str, Any], int]:
        number, is_new = submit()
        return dict(entry=number, **board.result_of(number)), 201 if is_new else 200

    return app
