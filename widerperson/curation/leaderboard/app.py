"""The leaderboard's page, and the same for scripts as JSON."""

import threading
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from flask import Flask, Response, jsonify, redirect, request
from werkzeug.exceptions import HTTPException

from widerperson.curation.database import checked_name
from widerperson.curation.leaderboard.board import Board, Contest, OverLimitError, Standing
from widerperson.curation.leaderboard.judging import CURVE_FPPI, MAX_UPLOAD_BYTES, judge
from widerperson.curation.leaderboard.standings import standings_page
from widerperson.curation.serving import Address, guarded_app, person_for
from widerperson.data import Annotations
from widerperson.data.searching import find_splits
from widerperson.errors import InputError
from widerperson.evaluation import Protocol
from widerperson.evaluation.protocols import choose_protocol
from widerperson.evaluation.scoring import labelled_truth
from widerperson.files import StrPath
from widerperson.report import Page

PER_DAY = 3
_TEMPLATE = "curation/leaderboard/leaderboard.html"
_NO = ("", "0", "no", "false", "off")
_FORM_BYTES = 2**16  # of the upload's other fields


def leaderboard_app(
    truth: StrPath,
    database: StrPath,
    *,
    split: str | None = None,
    protocol: str | None = None,
    person_category: str | None = None,
    title: str = "Leaderboard",
    rank_by: str | None = None,
    per_day: int = PER_DAY,
    address: Address = Address(),  # noqa: B008  it is frozen
) -> Flask:
    """The split is by default `test`, and entries are ranked by `hard` or else the first subset."""
    if per_day < 1:
        raise InputError(f"The limit is {per_day} a day; it must be 1 or more.")
    split = split or ("test" if "test" in find_splits(truth) else None)
    held_out = labelled_truth(truth, split, person_category)
    rules = choose_protocol(protocol, held_out)
    if not (scored := rules.subsets_with_targets(held_out)):
        raise InputError(f"{held_out.source}: has no targets for the {rules.name} protocol.")
    ranked_by = rank_by or ("hard" if "hard" in scored else scored[0])
    if ranked_by not in scored:
        raise InputError(f"Rank by a subset that has targets: {', '.join(scored)}.")
    board = Board(database, create=True)
    board.hold(Contest(title, held_out.sha256(), rules.name, len(held_out.images), ranked_by))
    return _app(board, held_out, rules, per_day, address)


def _app(
    board: Board, truth: Annotations, rules: Protocol, per_day: int, address: Address
) -> Flask:
    app = guarded_app(__name__, address, MAX_UPLOAD_BYTES + _FORM_BYTES)
    scoring, drawing = threading.Lock(), threading.Lock()  # one bounds memory; matplotlib needs one

    @lru_cache(maxsize=1)
    def standings(numbers: tuple[int, ...]) -> Page:
        return standings_page(board.contest, board.ranking())

    def page(ranking: Sequence[Standing], message: str = "", is_error: bool = False) -> str:
        """After a refusal the form is as it was, or an anonymous entry might be sent named."""
        is_read = is_error and (request.content_length or 0) <= MAX_UPLOAD_BYTES
        form = request.form if is_read else {}
        with drawing:
            shown = standings(tuple(entry.number for entry in ranking))
        limits = dict(per_day=per_day, max_bytes=MAX_UPLOAD_BYTES, tokens=not address.is_private)
        return shown.render(_TEMPLATE, message=message, is_error=is_error, form=form, **limits)

    def submit() -> tuple[int, dict[str, Any]]:
        bearer = request.authorization.token if request.authorization else None
        form = request.form
        secret = form.get("person") if address.is_private else bearer or form.get("token")
        person = person_for(secret, board, address)
        method = checked_name(form.get("method"), "method's name")
        is_anonymous = form.get("anonymous", "no").lower() not in _NO
        if not (upload := request.files.get("file")):
            raise InputError('Attach the submission zip as "file".')
        with scoring:
            board.require_turn(person, per_day)
            result = judge(upload.read(), truth, rules)
            return board.add(person, method, is_anonymous, result, per_day), result

    @app.errorhandler(InputError)
    @app.errorhandler(HTTPException)
    def refusal(error: InputError | HTTPException) -> tuple[Response | str, int]:
        text, status = str(error), 429 if isinstance(error, OverLimitError) else 400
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
        if entry := next((each for each in ranking if each.number == wanted), None):
            return page(
                ranking, " ".join([f"Entry {wanted} is ranked {entry.rank}.", *entry.warnings])
            )
        return page(ranking)

    @app.post("/")
    def submit_form() -> Any:
        return redirect(f"./?entry={submit()[0]}", 303)  # so that reloading spends no turn

    @app.get("/api/entries")
    def entries() -> dict[str, Any]:
        listed = list(map(asdict, board.ranking()))
        return asdict(board.contest) | dict(curve_fppi=CURVE_FPPI, entries=listed)

    @app.post("/api/entries")
    def submit_json() -> tuple[dict[str, Any], int]:
        number, result = submit()
        return dict(entry=number, **result), 201

    return app
