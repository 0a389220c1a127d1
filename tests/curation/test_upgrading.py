"""Both servers' databases as earlier releases wrote them."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.builders import box, write
from tests.curation.annotating import Person
from widerperson import InputError
from widerperson.curation import database
from widerperson.curation.annotation.app import annotation_app
from widerperson.curation.annotation.store import Store
from widerperson.curation.leaderboard.app import leaderboard_app
from widerperson.curation.leaderboard.board import Board

BOTH = pytest.mark.parametrize(
    ("kind", "name"), [(Store, "annotations.sqlite"), (Board, "leaderboard.sqlite")]
)


@pytest.fixture
def stored(reference, tmp_path):
    folder = reference / "stored" / "7150e9a"
    for file in folder.glob("*.sqlite"):
        shutil.copyfile(file, tmp_path / file.name)
    return folder


def contents(file):
    """The version, and each table's columns and rows."""
    with closing(sqlite3.connect(file)) as db:
        names = [
            row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        columns = {name: db.execute(f"PRAGMA table_info({name})").fetchall() for name in names}
        rows = {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names}
        return db.execute("PRAGMA user_version").fetchone()[0], columns, rows


@BOTH
@pytest.mark.parametrize(("release", "old_version"), [("7150e9a", 1), ("529f14b", 2)])
def test_an_upgrade_keeps_every_row_and_gives_the_tables_of_a_new_file(
    reference, tmp_path, kind, name, release, old_version
):
    shutil.copyfile(reference / "stored" / release / name, tmp_path / name)
    version, old_columns, old_rows = contents(file := tmp_path / name)
    kind(file)
    new_version, columns, rows = contents(kind(file).path)
    assert (version, new_version) == (old_version, kind.VERSION)
    assert columns == contents(kind(tmp_path / "new.sqlite", create=True).path)[1]
    for table, wanted in old_rows.items():
        assert [row[: len(old_columns[table])] for row in rows[table]] == wanted


@BOTH
def test_an_upgrade_that_fails_changes_nothing(stored, tmp_path, monkeypatch, kind, name):
    before = contents(tmp_path / name)
    failing = {kind.VERSION: [*kind.UPGRADES[kind.VERSION], "DROP TABLE absent"]}
    monkeypatch.setattr(kind, "UPGRADES", kind.UPGRADES | failing)
    with pytest.raises(InputError, match="could not be upgraded"):
        kind(tmp_path / name)
    assert contents(tmp_path / name) == before


def test_a_read_only_file_is_read_and_left_as_it_is(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(database.os, "access", lambda *_: False)  # root may write to any file
    store = Store(tmp_path / "annotations.sqlite")
    assert (len(store.image(1)["boxes"]), contents(store.path)[0]) == (5, 1)
    with pytest.raises(InputError, match="is read-only"):
        store.finish(3, "a", 1)


def test_the_fates_of_suggestions_taken_before_the_upgrade_are_recovered(stored, tmp_path):
    first, second = [1, 110, 100, 151, 200], [1, 310, 100, 351, 200]
    edits = [
        [["moved", None, first], ["deleted", None, second]],
        [["moved", first, [1, 10, 100, 51, 200]], ["deleted", second, None]],
    ]
    with closing(sqlite3.connect(file := tmp_path / "annotations.sqlite")) as db, db:
        rows = [[json.dumps(changes)] for changes in edits]
        db.executemany("INSERT INTO edits VALUES (4, 'account-1', '', ?)", rows)
        db.execute("INSERT INTO boxes VALUES (4, 'moved', 1, 10, 100, 51, 200)")
    found = [
        box(x, 100.3, 60, 100, image_id="train_0003.jpg", score=1) for x in (100.2, 110, 300.6)
    ]
    settings = dict(suggestions=write(tmp_path / "found.json", found))
    person = Person(annotation_app(stored / "scenes" / "Images", file, **settings), "a")
    kept, restored = {"s100_100_160_200": "moved"}, "s301_100_361_200"
    assert person.state(4)["fates"] == kept | {restored: "deleted"}
    person.post("changes", 4, changes=[], fates=[dict(id=restored, before="deleted")])
    annotation_app(stored / "scenes" / "Images", file, **settings)
    assert person.state(4)["fates"] == kept


def test_work_goes_on_in_a_database_of_format_2(reference, stored, tmp_path):
    shutil.copyfile(reference / "stored" / "529f14b" / "annotations.sqlite", file := tmp_path / "2")
    person = Person(annotation_app(stored / "scenes" / "Images", file), "a")
    state, drawn = person.state(), [2, 10, 10, 30, 60]
    assert (state["status"], state["boxes"]) == ("accepted", [["drawn1", drawn]])
    after = person.draw("drawn1", None, drawn, reopens=state["review"]).json
    assert (after["boxes"], after["notices"], after["cancelled"]["votes"]) == ([], [], 3)
    assert sorted(after["fates"].values()) == ["dismissed", "taken1"]


def test_the_upgraded_leaderboard_keeps_its_title_and_takes_entries(stored, tmp_path):
    client = leaderboard_app(stored / "scenes", tmp_path / "leaderboard.sqlite").test_client()
    with (stored / "submission.zip").open("rb") as file:
        client.post("/api/entries", data=dict(person="account-1", method="again", file=file))
    listed = client.get("/api/entries").json
    assert listed["title"] == "Stored board"
    assert [(e["rank"], e["method"]) for e in listed["entries"]] == [(1, "demo"), (1, "again")]
