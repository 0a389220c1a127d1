"""The annotation server and its commands, without a browser."""

import io
import json
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest
from PIL import ImageCms

from tests.builders import QUICK, TINY, as_options, box, coco, photo, release, write
from tests.curation.annotating import Person
from widerperson import InputError, read_annotations
from widerperson.curation.annotation.app import annotation_app
from widerperson.curation.annotation.exporting import export
from widerperson.curation.annotation.store import Store
from widerperson.curation.files import annotate_outputs
from widerperson.curation.leaderboard.board import Board
from widerperson.curation.photos import curate
from widerperson.curation.serving import Address

OLD, MINE, THEIRS = (1, 0, 0, 10, 20), (1, 1, 0, 11, 20), (1, 0, 5, 10, 25)


@pytest.fixture
def database(tmp_path):
    return tmp_path / "labels.sqlite"


@pytest.fixture
def photos(tmp_path):
    for name in ("a.jpg", "b/a.png", "c d.jpg"):
        photo(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.fixture
def app(photos, database):
    return annotation_app(photos, database)


@pytest.mark.parametrize(
    ("now", "change", "boxes", "notice"),
    [
        (OLD, (OLD, MINE), [MINE], None),
        (OLD, (OLD, None), [], None),
        (None, (OLD, None), [], None),
        (THEIRS, (OLD, MINE), [THEIRS, MINE], "Both are kept"),
        (THEIRS, (OLD, None), [THEIRS], "it stays"),
        (None, (OLD, MINE), [MINE], "It is back"),
        (MINE, (OLD, MINE), [MINE], "in the same way"),
    ],
)
def test_a_clash_keeps_both_sides_work_and_a_repeat_changes_nothing(
    app, now, change, boxes, notice
):
    Person(app, "first").draw("x", now)
    before, after = change
    reply, repeated = (Person(app, "second").draw("x", after, before, id="step").json for _ in "12")
    assert [tuple(box) for _, box in reply["boxes"]] == boxes
    assert [notice in text for text in reply["notices"]] == [True] * bool(notice)
    assert repeated == reply


def test_a_step_that_was_refused_is_not_taken_for_applied(app):
    (person := Person(app, "a")).post("finish")
    assert person.draw("x", OLD, id="step").status_code == 409
    kept = person.draw("x", OLD, id="step", reopens=person.state()["review"])
    assert kept.json["boxes"] == [["x", list(OLD)]]


def test_people_drawing_at_once_lose_nothing(app):
    def draw(name):
        person = Person(app, name)
        return [person.draw(f"{name}{n}", OLD).status_code for n in range(10)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draw, "abcd")) == [[200] * 10] * 4
    state = Person(app, "e").state()
    assert (len(state["boxes"]), state["revision"], sorted(state["authors"])) == (
        40,
        40,
        list("abcd"),
    )


@pytest.mark.parametrize(
    ("votes", "statuses"),
    [
        ([True, True, True], ["finished", "finished", "accepted"]),
        ([False, True, True], ["finished", "finished", "accepted"]),
        ([True, False, False], ["finished", "finished", "returned"]),
        ([False, False], ["finished", "returned"]),
    ],
)
def test_three_others_vote_and_a_majority_against_sends_it_back(app, votes, statuses):
    author = Person(app, "author")
    author.draw("x", OLD)
    author.post("finish")
    assert [Person(app, str(n)).vote(v).json["status"] for n, v in enumerate(votes)] == statuses


def test_nobody_votes_on_their_own_work_or_twice_or_on_what_they_have_not_seen(app):
    author, other = Person(app, "Zoë"), Person(app, "other")
    author.draw("x", OLD)
    assert other.vote(True).status_code == 409  # not finished
    seen = author.post("finish").json["revision"]
    assert Person(app, " ZOË ").vote(True).status_code == 409
    assert [other.vote(False).status_code for _ in "12"] == [200, 409]
    assert Person(app, "third").state()["votes"] == []  # so that it sways nobody

    author.draw("x", MINE, OLD, reopens=author.state()["review"])
    assert author.post("finish", revision=seen).status_code == 409
    assert author.post("finish").json["votes_cast"] == 0
    assert [other.vote(True, **given).status_code for given in (dict(revision=seen), {})] == [
        409,
        200,
    ]


@pytest.mark.parametrize(
    "after",
    [
        [6, 0, 0, 1, 1],
        [1, 5, 0, 1, 1],
        [1, 0, 0, float("nan"), 1],
        [1, 0, 0, 10**400, 1],
        "box",
        [1, 0, 0, 1],
    ],
)
def test_a_bad_box_is_refused_with_all_that_came_with_it(app, after):
    person = Person(app, "a")
    refused = person.post("changes", changes=[dict(id="x", after=OLD), dict(id="y", after=after)])
    assert (refused.status_code, person.state()["boxes"]) == (400, [])


@pytest.mark.parametrize("votes", [0, 2, 3])
def test_a_late_save_leaves_a_review_alone_and_reopening_says_what_it_cancelled(app, votes):
    author, late = Person(app, "author"), Person(app, "late")
    author.draw("x", OLD, id="step")
    author.post("finish")
    for number in range(votes):
        outdated = late.state()["review"]
        Person(app, str(number)).vote(True)
        assert late.draw("y", MINE, reopens=outdated).status_code == 409
    before = late.state()
    assert (late.draw("y", MINE).status_code, late.state()) == (409, before)
    assert author.draw("x", OLD, id="step").status_code == 200  # sent again, after a lost reply
    after = late.draw("y", MINE, reopens=before["review"]).json
    assert (after["status"], len(after["boxes"])) == ("draft", 2)
    assert author.state()["cancelled"] == (dict(by="late", votes=votes) if votes else None)


def test_the_list_can_be_asked_for_only_what_has_changed(app, photos, database):
    def since(reply, person):
        return person.client.get(f"/api/images?since={reply['cursor']}").json

    author, other = Person(app, "author"), Person(app, "other")
    whole = other.client.get("/api/images").json
    author.post("finish", 2)
    finished = since(whole, other)
    other.vote(True, image=2)
    voted = since(finished, other)
    assert [[(i["id"], i["may_vote"]) for i in each["images"]] for each in (finished, voted)] == [
        [(2, True)],
        [(2, False)],
    ]
    assert (since(voted, other)["images"], since(voted, author)["is_whole"]) == ([], True)
    restarted = since(voted, Person(annotation_app(photos, database), "other"))
    assert (restarted["is_whole"], len(restarted["images"])) == (True, 3)


def test_no_box_leaves_the_photo_but_one_that_came_outside_is_kept(database, tmp_path):
    outside = (1, -20, 0, -10, 20)
    root = release(tmp_path / "data", {"1": [OLD, outside]}, size_wh=(64, 48))
    person = Person(annotation_app(root, database), "a")
    assert person.draw("1", None, outside, reopens=person.state()["review"]).status_code == 200
    assert person.draw("1", outside).status_code == 200  # as Undo does
    for name, before in (("0", OLD), ("new", None)):
        assert "outside the photo" in person.draw(name, (1, 64, 0, 74, 20), before).json["error"]
    person.draw("0", MINE, OLD)
    person.post("finish")
    with Store(database).transaction(writes=True) as db:  # as an earlier version allowed
        db.execute("UPDATE boxes SET y1 = 48, y2 = 68 WHERE id = '0'")
    assert "outside their photo: 1." in export(Store(database), tmp_path / "out").describe()
    assert read_annotations(tmp_path / "out").boxes_xyxy.tolist() == [list(outside[1:])]


def test_stats_reads_an_export_that_has_no_val(cli, app, database, tmp_path):
    person = Person(app, "a")
    person.draw("x", OLD)
    person.post("finish")
    out = export(Store(database), tmp_path / "out").folder
    write(out / "test.txt", "held_out\n")
    assert json.loads(cli("stats", out, "--json").out)["name"] == "out train"
    assert "has no 'val' split" in cli("stats", out, "--split", "val").err
    release(out, {"b": [OLD]}, "extra")
    listed = json.loads(cli("stats", out, "--json").out)["datasets"]
    assert [each["name"] for each in listed] == ["out extra", "out train"]
    write(out / "val.txt", "absent\n")
    assert "has no file for absent" in cli("stats", out).err


def test_an_existing_dataset_comes_back_as_it_was_and_trains(cli, scenes, database, tmp_path):
    annotation_app(scenes, database)
    done = cli("annotate", "export", out := tmp_path / "out", "--database", database)
    assert "Left out: 2 todo" in done.out  # the test split has no annotations
    for split in ("train", "val"):
        before, after = (read_annotations(root, split) for root in (scenes, out))
        assert (after.sha256(), after.class_ids.tolist()) == (
            before.sha256(),
            before.class_ids.tolist(),
        )
    assert (out / "Images" / "val_0000.jpg").read_bytes() == (
        scenes / "Images" / "val_0000.jpg"
    ).read_bytes()
    assert (
        cli(
            "train", TINY, "--data-root", out, "--work-dir", tmp_path / "run", *as_options(QUICK)
        ).code
        == 0
    )
    assert "already exists" in cli("annotate", "export", out, "--database", database).err
    assert (
        "No image is accepted"
        in cli("annotate", "export", tmp_path / "b", "--database", database, "--only-accepted").err
    )


@pytest.mark.parametrize("kind", ["JPEG", "progressive", "MPO", "turned", "PNG"])
def test_an_export_has_no_metadata_and_a_jpeg_keeps_its_pixels(database, tmp_path, kind):
    (exif := PIL.Image.Exif())[0x013B] = "secret artist"
    exif[0x8825], exif[0x0112] = {18: "secret place"}, 3 if kind == "turned" else 1
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    settings = dict(exif=exif, comment="secret", xmp=b"<secret/>", icc_profile=profile)
    settings |= {
        "progressive": dict(progressive=True),
        "MPO": dict(format="MPO", save_all=True, append_images=[PIL.Image.new("RGB", (8, 8))]),
        "PNG": dict(format="PNG"),
    }.get(kind, {})
    source = photo(tmp_path / "photos" / "a.jpg", **settings)
    write(source, source.read_bytes() + b"a secret video")
    Person(annotation_app(source.parent, database), "a").post("finish", 1)
    exported = export(Store(database), tmp_path / "out").folder / "Images" / "a.jpg"
    assert b"secret" not in exported.read_bytes()
    with PIL.Image.open(source) as before, PIL.Image.open(exported) as after:
        assert (after.format, dict(after.getexif())) == ("JPEG", {})
        if kind not in ("turned", "PNG"):
            assert (after.tobytes(), after.info["icc_profile"]) == (before.tobytes(), profile)


def test_a_photo_whose_accents_change_their_form_keeps_its_boxes(database, tmp_path):
    file = photo(tmp_path / "photos" / "caf\u00e9.jpg")
    Person(annotation_app(file.parent, database), "a").draw("x", OLD)
    file.rename(file.with_name("cafe\u0301.jpg"))
    person = Person(annotation_app(file.parent, database), "a")
    assert (len(Store(database).listing()), person.state()["boxes"]) == (1, [["x", list(OLD)]])


def test_the_first_releases_database_opens_and_exports(reference, database, tmp_path):
    stored = reference / "stored" / "7150e9a"
    shutil.copyfile(stored / "annotations.sqlite", database)
    annotation_app(stored / "scenes" / "Images", database)
    made = export(Store(database), tmp_path / "out")
    assert (made.images, made.left_out) == (dict(train=2), dict(draft=1, todo=5))
    with Store(database).transaction() as db:
        assert db.execute("SELECT COUNT(*) FROM boxes").fetchone()[0] == 15


def test_the_test_annotations_are_exported_apart(database, tmp_path):
    annotation_app(release(tmp_path / "data", {"1": [OLD]}, "test", (64, 48)), database)
    made = export(Store(database), tmp_path / "out")
    assert not read_annotations(made.folder, "test").labelled
    assert read_annotations(made.held_out, "test").boxes_xyxy.tolist() == [[0, 0, 10, 20]]
    assert Person(annotation_app(made.folder, tmp_path / "again"), "a").state()["boxes"] == [
        ["0", list(OLD)]
    ]
    with pytest.raises(InputError, match="already has a dataset's boxes"):
        annotation_app(made.folder, tmp_path / "again", blank=True)


def test_photos_of_one_name_get_ids_of_their_own_and_drafts_are_left_out(app, database, tmp_path):
    person = Person(app, "a")
    for image in (1, 2, 3):
        person.draw("x", (image, 0, 0, 10, 20), image=image)
    for image in (1, 2):
        person.post("finish", image)
    assert export(Store(database), tmp_path / "out").left_out == dict(draft=1)
    truth = read_annotations(tmp_path / "out", "train")
    assert ([image.id for image in truth.images], truth.class_ids.tolist()) == (
        ["a", "000002"],
        [1, 2],
    )
    assert "000002,b/a.png" in (tmp_path / "out" / "sources.csv").read_text()


def test_starting_again_keeps_the_work_adds_new_photos_and_follows_a_move(app, photos, database):
    Person(app, "a").draw("x", OLD)
    photo(photos / "0.jpg")
    write(photos / "broken.jpg", "")
    person = Person(annotation_app(shutil.move(photos, photos.with_name("moved")), database), "a")
    assert person.state()["boxes"] == [["x", list(OLD)]]
    assert [image["file"] for image in person.client.get("/api/images").json["images"]][3:] == [
        "0.jpg"
    ]


def test_the_boxes_are_not_laid_on_other_photos(app, photos, database, tmp_path):
    shutil.copytree(photos, other := tmp_path / "other")
    photo(other / "a.jpg", quality=20)
    with pytest.raises(InputError, match="is for the photos in"):
        annotation_app(other, database)
    photo(photos / "a.jpg", (32, 24))
    assert (
        "no longer of the size"
        in Person(app, "a").client.get("/api/images/1/picture").json["error"]
    )


def test_a_manifest_gives_its_kept_photos_and_their_splits(scenes, database, tmp_path):
    manifest = curate(scenes / "Images", tmp_path / "curated")
    annotation_app(tmp_path / "curated", database)
    assert [(i["file"], i["split"]) for i in Store(database).listing()] == [
        (e.file, e.split) for e in manifest.entries
    ]


def test_the_database_follows_the_manifest_and_loses_no_work(scenes, database, tmp_path):
    curate(scenes / "Images", tmp_path)
    original = (file := tmp_path / "manifest.json").read_text()
    Person(annotation_app(file, database), "a").draw("x", OLD)
    first, second, *_ = (content := json.loads(original))["images"]
    first["status"], second["split"] = "sparse", "val" if second["split"] != "val" else "test"
    annotation_app(write(file, content), database)
    assert [Store(database).listing()[0][key] for key in ("file", "split")] == [
        second["file"],
        second["split"],
    ]
    annotation_app(write(file, original), database)
    assert (Store(database).listing()[0]["id"], len(Store(database).image(1)["boxes"])) == (1, 1)
    for key, typo in (("split", "Test"), ("status", "Kept")):
        with pytest.raises(InputError, match=f"its {key} (must be )?one of"):
            annotation_app(write(file, content | dict(images=[second | {key: typo}])), database)


def test_a_photo_that_is_gone_is_set_aside_and_an_export_among_the_photos_is_not_one(
    app, photos, database
):
    for image in (1, 2):
        Person(app, "a").post("finish", image)
    (photos / "b" / "a.png").unlink()
    (photos / "b").rmdir()
    with pytest.raises(InputError, match="again to set it aside"):
        export(Store(database), photos / "out")
    annotation_app(photos, database)
    assert export(Store(database), photos / "out").images == dict(train=1)
    annotation_app(photos, database)
    assert [image["file"] for image in Store(database).listing()] == ["a.jpg", "c d.jpg"]
    write(photos.parent / "more" / "metadata.json", dict(images="holiday"))
    with pytest.raises(InputError, match="give --photos"):
        annotation_app(photos.parent / "more", database)


def test_an_accepted_photo_that_was_renamed_is_counted(app, photos, database, tmp_path):
    for image in (1, 3):
        Person(app, "a").post("finish", image)
    for voter in "bcd":
        Person(app, voter).vote(True)
    (photos / "a.jpg").rename(photos / "renamed.jpg")
    annotation_app(photos, database)
    counted = "1 accepted whose photo is renamed, gone or no longer kept, 2 todo."
    assert export(Store(database), tmp_path / "out").describe().endswith(f"Left out: {counted}")
    with pytest.raises(InputError, match="1 accepted whose photo is renamed"):
        export(Store(database), tmp_path / "nothing", only_accepted=True)


def test_only_its_record_tells_an_export_from_a_folder_of_photos(photos, database):
    write(photos / "b" / "sources.csv", "photo,credit")
    annotation_app(photos, database)
    assert "b/a.png" in [image["file"] for image in Store(database).listing()]


def test_one_export_at_a_time_writes_in_a_folder(app, database, tmp_path):
    Person(app, "a").post("finish")
    with annotate_outputs(tmp_path).locked(), pytest.raises(InputError, match="is working on it"):
        export(Store(database), tmp_path / "out")
    written = annotate_outputs(export(Store(database), tmp_path / "out").folder).own()
    assert {path.name for path in written} == {"a.jpg", "a.jpg.txt", "sources.csv", "train.txt"}


def test_a_photo_of_12_bits_is_neither_shown_nor_exported_black(database, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    ramp = np.linspace(0, 4095, 48 * 64).reshape(48, 64).astype(np.uint16)
    PIL.Image.fromarray(ramp).save(folder / "a.png")
    (person := Person(annotation_app(folder, database), "a")).post("finish")
    shown = io.BytesIO(person.client.get("/api/images/1/picture").data)
    for file in (shown, export(Store(database), tmp_path / "out").folder / "Images" / "a.jpg"):
        assert np.mean(PIL.Image.open(file)) == pytest.approx(128, abs=10)


def test_a_page_of_another_database_or_person_saves_nothing(app):
    client = Person(app, "Zoë").client
    body = dict(id="step", changes=[dict(id="x", after=OLD)], fates=[])
    own = {"X-Project": client.get("/api/images").json["id"], "X-Person": "Zo%C3%AB"}
    replies = [
        client.post("/api/images/1/changes", json=body, headers=own | other)
        for other in ({"X-Project": "another"}, {"X-Person": "another"}, {})
    ]
    assert [(r.status_code, r.json.get("revision")) for r in replies] == [
        (503, None),
        (401, None),
        (200, 1),
    ]


def test_a_database_has_a_version_and_is_not_taken_for_another(app, database, tmp_path):
    with pytest.raises(InputError, match="is not a leaderboard's"):
        Board(database, create=True)
    with pytest.raises(InputError, match="is not an annotation database"):
        Store(write(tmp_path / "notes.txt", "text" * 99), create=True)
    with sqlite3.connect(database) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (3,)
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="Upgrade"):
        Store(database)


def test_a_newcomer_is_scored_on_the_images_that_they_did(cli, database, tmp_path):
    wanted = [(1, 0, 0, 10, 20), (1, 20, 0, 30, 20), (2, 40, 0, 50, 20), (3, 0, 30, 10, 40)]
    root = release(tmp_path / "reference", {"1": wanted, "2": wanted}, size_wh=(64, 48))
    person = Person(annotation_app(root, database, blank=True), "new")
    assert person.state()["boxes"] == []
    for at, drawn in enumerate(
        [wanted[0], (1, 20, 0, 30, 16), (1, 40, 0, 50, 20), (5, 50, 30, 60, 40)]
    ):
        person.draw(str(at), drawn)
    scored = json.loads(cli("annotate", "score", "New", root, "--database", database, "--json").out)
    assert scored["images"] == 1
    assert scored["by_class"]["all"] == dict(
        reference=4, found=2, wrong_class=1, missed=1, extra=1, mean_iou=0.9
    )
    assert scored["by_class"]["crowd"]["extra"] == 1
    assert "no image" in cli("annotate", "score", "nobody", root, "--database", database).err


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.example"},
        {"Host": "192.0.2.1:8410"},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://localhost:9999"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "image"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
def test_other_hosts_and_origins_are_refused(app, headers):
    client = Person(app, "a").client
    assert client.get("/api/images/1/picture").status_code == 200
    assert client.get("/api/images/1/picture", headers=headers).status_code == 403
    assert (
        client.post("/api/images/1/finish", json=dict(revision=0), headers=headers).status_code
        == 403
    )


@pytest.mark.parametrize("address", [Address("192.0.2.1"), Address(names=["labels.example"])])
def test_on_any_other_address_a_token_says_who_one_is(cli, photos, database, address):
    app = annotation_app(photos, database, address=address)
    stranger = Person(app, "first")
    for path in ("images", "images/1", "images/1/picture", "images/1/suggestions"):
        assert stranger.client.get(f"/api/{path}").status_code == 401
    assert stranger.draw("x", OLD).status_code == 401

    token = cli("annotate", "token", "first", "--database", database).out.strip()
    assert token.encode() not in database.read_bytes()
    person = Person(app, token)
    assert person.draw("x", OLD).json["authors"] == ["first"]
    assert person.client.post("/api/export").status_code == 403
    assert person.client.get("/", headers=dict(Host="elsewhere.example")).status_code == 403
    cli("annotate", "token", "first", "--database", database, "--revoke")
    assert person.draw("y", OLD).status_code == 401


def test_nothing_but_the_datasets_pictures_can_be_fetched(database, tmp_path):
    write(tmp_path / "secret.txt", "secret")
    content = json.loads(
        (
            file := coco(tmp_path / "data" / "val.json", [box(0, 0, 5, 9)], size_wh=(64, 48))
        ).read_text()
    )
    content["images"].append(dict(id=2, file_name="../secret.txt"))
    client = Person(annotation_app(write(file, content), database), "a").client
    for path in (
        "/api/images/2/picture",
        f"/api/images/{10**30}",
        "/static/../app.py",
        "/static/..%2fapp.py",
        "/labels.sqlite",
    ):
        assert client.get(path).status_code == 404
