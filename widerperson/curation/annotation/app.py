"""The annotation page, and the JSON that it speaks."""

import re
import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

import PIL.Image
from flask import Flask, Response, abort, jsonify, request
from werkzeug.exceptions import HTTPException

from widerperson.curation.annotation.exporting import export, unchanged_photo
from widerperson.curation.annotation.importing import import_source
from widerperson.curation.annotation.merging import Change, checked_box, checked_id
from widerperson.curation.annotation.sources import read_source
from widerperson.curation.annotation.store import StaleError, Store, UnknownImageError
from widerperson.curation.annotation.suggestions import recover_fates, suggestions_from
from widerperson.curation.files import detections_by_file
from widerperson.curation.serving import Address, guarded_app, person_for
from widerperson.data import Floats
from widerperson.data.images import jpeg, read_shown
from widerperson.errors import InputError
from widerperson.files import StrPath, unused_name

_MAX_BODY_BYTES = 4 * 2**20
_COOKIE, _COOKIE_SECONDS = "widerperson_annotator", 90 * 86_400
_LISTED = ("id", "file", "status", "may_vote")
_STATUS_OF = {StaleError: 409, UnknownImageError: 404}


def annotation_app(
    source: StrPath,
    database: StrPath,
    *,
    split: str | None = None,
    suggestions: StrPath | None = None,
    blank: bool = False,
    photos: bool = False,
    address: Address = Address(),  # noqa: B008  it is frozen
) -> Flask:
    """Bring a folder, a manifest or a dataset into the database, and make its server."""
    wanted, suggested = read_source(source, split, photos), {}
    if suggestions:
        items = wanted.items
        ids = [item.id for item in items if item.id is not None]
        found = detections_by_file(suggestions, [item.file for item in items], ids)
        suggested = {items[at].file: rows for at, rows in found.items()}
    import_source(store := Store(database, create=True), wanted, blank)
    if suggested:
        with store.transaction(writes=True) as db:
            recover_fates(db, suggested)
    return _app(store, suggested, address)


def _app(store: Store, suggested: Mapping[str, Floats], address: Address) -> Flask:
    app, root = guarded_app(__name__, address, _MAX_BODY_BYTES), store.root
    project, run = store.id, secrets.token_hex(4)  # each start can add photos, or set some aside

    def person() -> str:
        """A page says whose it is, and of which database: both can change while it is open."""
        if request.headers.get("X-Project", project) != project:
            abort(503, "Another database is being served here now.")
        who = person_for(unquote(request.cookies.get(_COOKIE, "")), store, address)
        if unquote(request.headers.get("X-Person", quote(who))) != who:
            abort(401, "Someone else has since logged in from this browser.")
        return who

    @app.errorhandler(InputError)
    @app.errorhandler(HTTPException)
    def refusal(error: InputError | HTTPException) -> tuple[Response, int]:
        if isinstance(error, InputError):
            text = str(error).replace(f"{root}/", "")
            return jsonify(error=text), _STATUS_OF.get(type(error), 400)
        return jsonify(error=error.description, tokens=not address.is_private), error.code or 500

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("annotate.html")

    @app.post("/api/login")
    def login() -> Response:
        secret = _field("secret", str)
        response = jsonify(person=person_for(secret, store, address))
        response.set_cookie(
            _COOKIE, quote(secret), _COOKIE_SECONDS, httponly=True, samesite="Strict"
        )
        return response

    @app.get("/api/images")
    def images() -> dict[str, Any]:
        """With the `cursor` of an earlier reply as `since`, only those that have changed."""
        who, (edit, vote) = person(), store.progress()
        own = f"{run}-{who.encode().hex()}"  # where one may vote depends on who one is
        since = re.fullmatch(rf"{own}-(\d{{1,18}})-(\d{{1,18}})", request.args.get("since", ""))
        rows = store.listing(who, list(map(int, since.groups())) if since else ())
        return dict(
            id=project,
            person=who,
            tokens=not address.is_private,
            images=[{key: image[key] for key in _LISTED} for image in rows],
            is_whole=not since,
            cursor=f"{own}-{edit}-{vote}",
        )

    @app.get("/api/images/<int:image>")
    def state(image: int) -> dict[str, Any]:
        return store.image(image, person())

    @app.get("/api/images/<int:image>/picture")
    def picture(image: int) -> Response:
        """Encoded anew, so that no browser turns it otherwise, and nothing else leaves the disk."""
        file = unchanged_photo(root, store.image(image, person()))
        upright = PIL.Image.fromarray(read_shown(file))
        return Response(jpeg.encoded(upright, quality=95, subsampling=0), mimetype="image/jpeg")

    @app.get("/api/images/<int:image>/suggestions")
    def suggestions(image: int) -> list[Any]:
        shown = store.image(image, person())
        rows = suggested.get(shown["file"])
        return [] if rows is None else suggestions_from(rows, shown["width"], shown["height"])

    @app.post("/api/images/<int:image>/changes")
    def change(image: int) -> dict[str, Any]:
        who, step = person(), checked_id(_field("id", str))
        changes = [Change.parse(each, checked_box) for each in _field("changes", list)]
        fates = [Change.parse(each, checked_id) for each in _field("fates", list)]
        return store.change(image, who, step, changes, fates, request.get_json().get("reopens"))

    @app.post("/api/images/<int:image>/finish")
    def finish(image: int) -> dict[str, Any]:
        return store.finish(image, person(), _field("revision", int))

    @app.post("/api/images/<int:image>/votes")
    def vote(image: int) -> dict[str, Any]:
        who, revision = person(), _field("revision", int)
        return store.vote(image, who, revision, _field("is_correct", bool), _field("comment", str))

    @app.post("/api/export")
    def export_all() -> dict[str, str]:
        person()
        if not address.is_private:
            abort(403, "On a shared server, export with `widerperson annotate export`.")
        folder = unused_name(store.path.with_name(f"{store.path.stem}_export"))
        return dict(message=export(store, folder).describe())

    return app


def _field(name: str, kind: type) -> Any:
    try:
        body = request.get_json()
    except RecursionError:
        body = None
    if not (isinstance(body, dict) and type(body.get(name)) is kind):
        raise InputError(f'Expected a JSON object whose "{name}" is a {kind.__name__}.')
    return body[name]
