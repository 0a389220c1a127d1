import http.client
import io
import json
import re
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from tests.builders import box, counted, photo, release, write
from widerperson import InputError, read_annotations
from widerperson.curation.leaderboard import board, judging
from widerperson.curation.leaderboard.app import leaderboard_app
from widerperson.curation.serving import Address
from widerperson.evaluation import PROTOCOLS

PEOPLE = [(1, 1234, 4321, 1284, 4441), (1, 2345, 5432, 2395, 5552)]
ONE, BOTH = (counted([(*person[1:], 1) for person in PEOPLE[:count]]) for count in (1, 2))


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def submit(app, content=ONE, person="first", headers=None, **fields):
    upload = content if isinstance(content, bytes) else zipped({"1.txt": content})
    form = dict(person=person, method="method", file=(io.BytesIO(upload), "a.zip")) | fields
    return app.test_client().post("/api/entries", data=form, headers=headers)


@pytest.fixture
def truth(tmp_path):
    return release(tmp_path / "held_out", {"1": PEOPLE}, "test")


@pytest.fixture
def database(tmp_path):
    return tmp_path / "board.sqlite"


@pytest.fixture
def app(truth, database):
    return leaderboard_app(truth, database)


def test_it_gives_the_numbers_of_eval(cli, reference, database, tmp_path):
    root = reference / "widerperson"
    shutil.make_archive(tmp_path / "found", "zip", root, "pred_synthetic")
    scored = submit(leaderboard_app(root, database), (tmp_path / "found.zip").read_bytes()).json
    wanted = json.loads(cli("eval", root, root / "pred_synthetic", "--json").out)
    for subset in scored["subsets"].values():
        assert len(subset.pop("curve")) == len(judging.CURVE_FPPI)
    for subset in wanted["subsets"].values():
        del subset["operating_points"]  # whose scores would tell how single boxes fared
    del wanted["dataset"]
    assert scored == wanted | dict(entry=1, warnings=[], model="submission")


def test_entries_are_ranked_and_an_anonymous_one_shows_no_name(cli, app, database, tmp_path):
    submit(app, ONE, "<i>first", method="=1+1")
    submit(app, BOTH, "hidden person", method="hidden method", anonymous="on")
    submit(app, ONE, "third")
    submit(app, "0", "fourth")
    cli("leaderboard", "withdraw", 4, "--database", database)
    cli("leaderboard", "export", tmp_path / "board.html", "--database", database)
    listed = app.test_client().get("/api/entries")
    ranks = [(e["rank"], e["number"], e["person"]) for e in listed.json["entries"]]
    assert ranks == [(1, 2, None), (2, 1, "<i>first"), (2, 3, "third")]
    pages = [app.test_client().get("/").text, (tmp_path / "board.html").read_text()]
    sheet = (tmp_path / "board_files" / "ranking.csv").read_text()
    assert all(
        "hidden " not in text and "fourth" not in text for text in [*pages, sheet, listed.text]
    )
    assert all("&lt;i&gt;first" in page and page.count("data:image/png") == 3 for page in pages)
    assert ",'=1+1," in sheet


def test_a_person_has_so_many_a_day_even_all_at_once_and_a_refusal_costs_none(app, monkeypatch):
    assert submit(app, "nonsense").status_code == 400
    with ThreadPoolExecutor(5) as pool:
        replies = pool.map(
            lambda name, method: submit(app, person=name, method=method),
            ["Zoë", "zoë ", "ZOË", "Zoë", "Zoë"],
            "abcde",
        )
    assert sorted(reply.status_code for reply in replies) == [201] * 3 + [429] * 2
    assert submit(app, person="second").status_code == 201
    monkeypatch.setattr(board, "now", lambda: "2999-01-01T00:00:00+00:00")
    assert submit(app, person="Zoë").status_code == 201


def test_a_submission_that_is_sent_again_is_one_entry_and_one_turn(truth, database):
    app, upload = leaderboard_app(truth, database, per_day=2), zipped({"1.txt": ONE})
    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: submit(app, upload), range(3)))
    assert sorted(reply.status_code for reply in replies) == [200, 200, 201]
    assert all(reply.json == replies[0].json for reply in replies)
    assert submit(app, upload, person="second").json["entry"] == 2
    board.Board(database).withdraw(1)
    assert [submit(app, upload).json["entry"] for _ in "12"] == [3, 3]  # the day's last turn
    assert submit(app, BOTH).status_code == 429


def test_the_page_tells_an_entry_its_rank_and_scores(app):
    submit(app)
    for query, is_again in (("entry=1", False), ("entry=1&again", True)):
        page = app.test_client().get(f"/?{query}").text
        assert "Entry 1 is ranked 1 of 1, with a miss rate of 50.00% on hard." in page
        assert ("already been submitted" in page) == is_again
    assert "is ranked" not in app.test_client().get("/?entry=2").text


def test_starting_again_keeps_what_it_is_not_told_to_change(truth, database):
    first = dict(title="Crowds", protocol="citypersons", rank_by="all", per_day=7)
    leaderboard_app(truth, database, **first)
    held = board.Board(database).contest
    with pytest.raises(InputError, match="Rank by"):
        leaderboard_app(truth, database, title="Failed", rank_by="none")
    leaderboard_app(truth, database)
    assert board.Board(database).contest == held
    assert (held.title, held.protocol, held.ranked_by, held.per_day) == tuple(first.values())
    leaderboard_app(truth, database, title="New")
    assert board.Board(database).contest == replace(held, title="New")


@pytest.mark.parametrize("is_stored_without_split", [False, True])
def test_starting_again_keeps_the_split(truth, database, is_stored_without_split):
    release(truth, {"2": PEOPLE[:1]}, "val")
    submit(leaderboard_app(truth, database, split="val"), zipped({"2.txt": ONE}))
    if is_stored_without_split:
        board.Board(database).hold(replace(board.Board(database).contest, split=None))
    scored = submit(leaderboard_app(truth, database), zipped({"2.txt": "0"})).json
    assert (scored["entry"], scored["subsets"]["hard"]["targets"]) == (2, 1)
    assert board.Board(database).contest.split == "val"


def test_starting_again_keeps_the_category_of_people(tmp_path, database):
    categories = [dict(id=1, name="person"), dict(id=2, name="rider")]
    boxes = [box(0, 0, 41, 100), box(99, 0, 41, 100, category_id=2)]
    content = dict(images=[dict(id=1, file_name="1.jpg")], annotations=boxes, categories=categories)
    truth = write(tmp_path / "test.json", content)
    first = submit(leaderboard_app(truth, database, person_category="rider"), "0").json
    assert submit(leaderboard_app(truth, database)).json["truth_sha256"] == first["truth_sha256"]


def test_it_starts_only_with_the_images_that_it_needs_and_never_says_where_they_are(
    tmp_path, database, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    people = [dict(tag="person", fbox=[9, 9, 41, 100], vbox=[9, 9, 41, 100])]
    truth = write(tmp_path / "held out" / "test.odgt", dict(ID="1", gtboxes=people))
    with pytest.raises(InputError, match=r"Images/1\.jpg: no such image"):
        leaderboard_app(truth, database)
    assert not database.exists()
    photo(image := truth.parent / "Images" / "1.jpg", (200, 200))
    app, replies = leaderboard_app("held out/test.odgt", database), []
    for method in "abc":
        replies.append(submit(app, "1\n9 9 50 109 1", method=method))
        write(image, "damaged") if method == "a" else image.unlink(missing_ok=True)
    assert [reply.status_code for reply in replies] == [201, 400, 400]
    assert all("1.jpg" in reply.text for reply in replies[1:])
    assert not any(re.search("/tmp|held out", reply.text) for reply in replies)


def test_a_start_that_cannot_have_its_port_changes_nothing(cli, start, truth, database):
    address = start("leaderboard", truth, "--database", database, "--title", "First")[1]
    again = ["--database", database, "--title", "Second", "--rank-by", "easy"]
    assert (
        "Cannot listen" in cli("leaderboard", truth, *again, "--port", urlsplit(address).port).err
    )
    contest = board.Board(database).contest
    assert (contest.title, contest.ranked_by) == ("First", "hard")


def test_a_running_server_adds_no_entry_to_another_contest(app, truth, database):
    leaderboard_app(release(truth / "other", {"1": PEOPLE[:1]}, "test"), database)
    assert "other annotations" in submit(app).json["error"]
    assert board.Board(database).ranking() == []


def test_on_any_other_address_submitting_needs_a_token(cli, truth, database):
    app = leaderboard_app(truth, database, address=Address("192.0.2.1"))
    token = cli("leaderboard", "token", "holder", "--database", database).out.strip()
    assert [submit(app, **given).status_code for given in ({}, dict(token="guess"))] == [401, 401]
    assert (
        submit(app, token=token, headers=dict(Origin="http://elsewhere.example")).status_code == 403
    )
    submit(app, token=token)
    submit(app, BOTH, headers=dict(Authorization=f"Bearer {token}"))
    assert [e["person"] for e in app.test_client().get("/api/entries").json["entries"]] == [
        "holder"
    ] * 2


@pytest.mark.parametrize(
    ("upload", "cause"),
    [
        (b"text", "cannot be read as a zip"),
        (zipped({"1.txt": BOTH})[:-30], "cannot be read as a zip"),
        (zipped({"1.txt": BOTH * 9}).replace(b"\x00\x001.txt3", b"\x00\x001.txt\xff"), "as a zip"),
        (zipped({"readme.md": ""}), "holds no detection files"),
        (zipped({"1.txt": "2\n0 0 9 9 1"}), "submission.zip/1.txt, line 1: the count line"),
        (zipped({"7.txt": ONE}), "no single image of the test split"),
        (zipped({"1.txt": b"\xff\xfe"}), "not UTF-8"),
        (zipped({f"{n}.txt": "0" for n in range(1100)}), "over 1,002 files"),
        (zipped({"1.txt": " " * 3 * 2**20}), "unpacks to 3 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "zip",
)
def test_a_bad_zip_is_refused_with_the_cause_and_no_path(app, upload, cause, monkeypatch):
    monkeypatch.setattr(judging, "MAX_UNPACKED_BYTES", 2**20)
    refused = submit(app, upload)
    assert refused.status_code == 400
    assert cause in refused.json["error"]
    assert not re.search("/tmp|held_out", refused.json["error"])


@pytest.mark.parametrize("kind", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_that_is_damaged_at_any_byte_is_scored_as_whole_or_refused(truth, kind):
    whole, held_out = zipped({"1.txt": BOTH}, kind), read_annotations(truth, "test")
    outcomes = []
    for at in range(len(whole)):
        damaged = whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]
        try:
            outcomes.append(
                judging.judge(damaged, held_out, PROTOCOLS["widerperson"])["detections"]
            )
        except InputError as error:
            outcomes.append("/tmp" in str(error))
    assert set(outcomes) == {2, False}


def test_an_oversized_upload_is_refused_before_it_is_sent(start, truth):
    connection = http.client.HTTPConnection(urlsplit(start("leaderboard", truth)[1]).netloc)
    connection.request("POST", "/api/entries", headers={"Content-Length": str(2**30)})
    reply = connection.getresponse()
    assert (reply.status, b"Too Large" in reply.read()) == (413, True)


def test_no_request_gives_the_held_out_boxes_or_a_file(app, database):
    client, replies = app.test_client(), [submit(app, "1\n0 0 50 120 1"), submit(app, "x")]
    routes = {rule.rule for rule in app.url_map.iter_rules()}
    assert routes == {"/", "/api/entries", "/static/<path:filename>"}
    replies += [client.get(path) for path in ("/", "/?entry=1", "/api/entries")]
    texts = [re.sub(r'base64,[^"]*|[0-9a-f]{64}|\d\.\d+', "", reply.text) for reply in replies]
    assert not any(str(number) in text for text in texts for row in PEOPLE for number in row[1:])
    for path in ("/static/../app.py", "/static/%2e%2e/app.py", "/test.txt", f"/static/{database}"):
        assert client.get(path, follow_redirects=True).status_code == 404


def test_scores_against_other_annotations_are_never_ranked_together(app, truth, database):
    submit(app)
    assert (
        len(
            leaderboard_app(truth, database, title="New")
            .test_client()
            .get("/api/entries")
            .json["entries"]
        )
        == 1
    )
    for settings in (
        dict(protocol="citypersons"),
        dict(truth=release(truth / "other", {"1": PEOPLE[:1]}, "test")),
    ):
        with pytest.raises(InputError, match="give another --database"):
            leaderboard_app(**dict(truth=truth, database=database) | settings)
    with pytest.raises(InputError, match="easy, medium, hard"):
        leaderboard_app(truth, database, rank_by="all")
