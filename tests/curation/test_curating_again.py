"""A photo's split, and a user's edits, outlast whatever happens to the folder."""

import json
import shutil
from collections import Counter

import PIL.Image
import pytest

from tests.builders import box, release, write
from tests.curation.test_curate import save, scene
from widerperson import InputError
from widerperson.curation.photos import curate, duplicates_across_splits
from widerperson.curation.photos.manifest import Manifest

COUNT = 12


@pytest.fixture
def photos(tmp_path):
    for number in range(COUNT):
        save(scene(number), tmp_path / "photos" / "day" / f"{number}.jpg")
    return tmp_path / "photos"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def kept(photos, out, **settings):
    """Each kept photo's split, by its stem."""
    entries = curate(photos, out, overwrite=True, **settings).entries
    return {(photos / e.file).stem: e.split for e in entries if e.status == "kept"}


def edit(out, **changes):
    content = json.loads((out / "manifest.json").read_text())
    for entry in content["images"]:
        entry.update(changes.get((out / entry["file"]).stem, {}))
    write(out / "manifest.json", content)


def as_first_released(out):
    """With no hashes, and no record of the files."""
    content = json.loads((out / "manifest.json").read_text())
    for entry in content["images"]:
        del entry["phash"]
    write(out / "manifest.json", content)
    (out / ".widerperson-curate.jsonl").unlink()


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("seed", [None, 7, 8])
def test_neither_a_renamed_folder_nor_the_seed_moves_a_photo(photos, out, seed, is_old):
    before = kept(photos, out, seed=7)
    if is_old:
        as_first_released(out)
    (photos / "day").rename(photos / "noon")
    save(scene(99), photos / "0_new.jpg")
    after = kept(photos.rename(photos.with_name("renamed")), out, seed=seed)
    assert (len(after), after | before) == (COUNT + 1, after)


def test_renumbered_photos_keep_their_splits(photos, out):
    before = kept(photos, out)
    for number in reversed(range(COUNT)):
        (photos / "day" / f"{number}.jpg").rename(photos / "day" / f"{number + 1}.jpg")
    assert kept(photos, out) == {str(int(name) + 1): split for name, split in before.items()}


def test_renamed_photos_that_an_old_manifest_cannot_tell_are_refused(photos, out):
    kept(photos, out)
    as_first_released(out)
    for file in list(photos.rglob("*.jpg")):
        file.rename(file.with_stem(f"new_{file.stem}"))
    with pytest.raises(InputError, match="has none of the photos"):
        kept(photos, out)


@pytest.mark.parametrize("absence", ["deleted", "damaged"])
def test_a_copy_takes_the_split_of_a_photo_that_went_long_ago(photos, out, absence):
    before = kept(photos, out)
    tests = [name for name, split in before.items() if split != "train"]
    for file in (photos / "day" / f"{name}.jpg" for name in tests):
        file.unlink() if absence == "deleted" else file.write_bytes(b"")
    for number in range(20, 30):  # which fill the splits again
        save(scene(number), photos / f"{number}.jpg")
    kept(photos, out)
    for name in tests:
        mirrored = scene(int(name)).transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT)
        save(mirrored.reduce(2), photos / f"back_{name}.jpg", quality=40)
    after = kept(photos, out)
    assert [after[f"back_{name}"] for name in tests] == [before[name] for name in tests]


def test_a_photo_that_is_cropped_in_place_keeps_its_split(photos, out):
    before = kept(photos, out)
    for number in range(COUNT):
        save(scene(number).crop((90, 60, 320, 240)), photos / "day" / f"{number}.jpg")
    assert kept(photos, out) == before


def test_photos_added_one_at_a_time_have_the_papers_shares(tmp_path, out):
    before = {}
    for number in range(27):
        save(scene(number), tmp_path / "photos" / f"{number}.jpg")
        after = kept(tmp_path / "photos", out)
        assert after | before == (before := after)
    assert Counter(after.values()) == dict(train=16, val=2, test=9)


@pytest.mark.parametrize("is_old", [False, True])
def test_edits_stay(photos, out, is_old):
    for number in (0, 1, 2):
        save(scene(number).reduce(2), photos / f"small{number}.jpg")
    shutil.copy(photos / "day" / "5.jpg", photos / "same5.jpg")
    wanted = kept(photos, out)
    if is_old:
        as_first_released(out)
    dropped = {"0": "sparse", "2": "duplicate", "3": "duplicate", "6": "unreadable"}
    chosen = {"small1": "val", "small2": "test", "same5": "val", "4": "val"}
    edit(out, **{name: dict(status=status) for name, status in dropped.items()})
    edit(out, **{name: dict(status="kept", split=split) for name, split in chosen.items()})
    wanted = {name: split for name, split in wanted.items() if name not in dropped} | chosen
    save(scene(3).resize((640, 480)), photos / "large3.jpg")
    assert [kept(photos, out) for _ in range(3)] == [wanted] * 3


@pytest.mark.parametrize("change", [dict(status="keep"), dict(split="Val"), dict(split=None)])
def test_a_wrong_edit_is_named(photos, out, change):
    kept(photos, out)
    edit(out, **{"3": change})
    with pytest.raises(InputError, match=r"day/3\.jpg: its status must be .* train, val, test"):
        kept(photos, out)


def test_settings_and_counts_stay_when_left_out(photos, out, tmp_path):
    before = kept(photos, out, max_distance=30)
    found = write(tmp_path / "found.json", [box(0, 0, 9, 9, image_id="day/1.jpg", score=0.3)])
    assert list(kept(photos, out, detections=found, min_people=1, min_score=0.2)) == ["1"]
    edit(out, **{"2": dict(status="kept")})
    assert kept(photos, out) == {name: before[name] for name in "12"}
    settings = Manifest.read(out / "manifest.json").settings
    assert settings == dict(max_distance=30, seed=0, min_people=1, min_score=0.2)
    assert kept(photos, out, detections=found, min_people=0) == before
    assert list(kept(photos, out, detections=found, min_people=1)) == ["1", "2"]


def test_a_new_score_is_refused_without_detections_to_count_again(photos, out, tmp_path):
    found = write(tmp_path / "found.json", [box(0, 0, 9, 9, image_id="day/1.jpg", score=0.6)])
    kept(photos, out, detections=found, min_people=1)
    with pytest.raises(InputError, match="--min-score needs --detections"):
        kept(photos, out, min_score=0.9)
    assert Manifest.read(out / "manifest.json").settings["min_score"] == 0.5


def test_no_count_from_an_earlier_score_outlives_it(photos, out, tmp_path):
    def found(number, score):
        row = box(0, 0, 9, 9, image_id=f"day/{number}.jpg", score=score)
        return write(tmp_path / "found.json", [row])

    kept(photos, out, detections=found(1, 0.6), min_people=1)
    assert list(kept(photos, out, detections=found(2, 0.95))) == ["1", "2"]
    assert list(kept(photos, out, detections=found(2, 0.95), min_score=0.9)) == ["2"]


@pytest.mark.parametrize("turn", PIL.Image.Transpose)
def test_a_mirrored_or_turned_photo_is_a_copy(photos, out, turn):
    save(scene(3).transpose(turn), photos / "copy.jpg", quality=50)
    [[best, copy]] = curate(photos, out).groups()
    assert (best.file, copy.file, copy.distance < 16) == ("day/3.jpg", "copy.jpg", True)


def test_of_copies_that_were_kept_in_two_splits_the_one_in_train_stays(photos, out, caplog):
    kept(photos, out)
    edit(out, **{"0": dict(split="test"), "1": dict(split="train")})
    as_first_released(out)
    save(
        scene(0).transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT),
        photos / "day" / "1.jpg",
        quality=50,
    )
    after = kept(photos, out)
    assert ("0" in after, after["1"], "day/0.jpg" in caplog.text) == (False, "train", True)


@pytest.mark.parametrize("name", ["manifest.json", "manifest.csv", "groups.html"])
@pytest.mark.parametrize("is_curated", [False, True])
def test_a_file_of_the_users_is_never_replaced(photos, out, name, is_curated):
    if is_curated:
        kept(photos, out)
    theirs = write(out / name, '{"name": "mine"}')
    with pytest.raises(InputError, match="never replaced"):
        kept(photos, out)
    assert theirs.read_text() == '{"name": "mine"}'


def test_only_our_own_thumbnails_are_cleared(photos, out):
    copy = save(scene(0).reduce(2), photos / "copy.jpg")
    kept(photos, out)
    theirs = write(out / "groups_thumbnails" / "mine.jpg", "mine")
    copy.unlink()
    kept(photos, out)
    assert list(theirs.parent.iterdir()) == [theirs]


def test_a_check_across_splits_does_not_replace_the_splits(photos, out, tmp_path):
    before = kept(photos, out)
    for split in ("train", "val"):
        release(tmp_path / "data", {split: []}, split, (64, 48))
    with pytest.raises(InputError, match="would lose"):
        duplicates_across_splits(tmp_path / "data", out, overwrite=True)
    assert kept(photos, out) == before


def test_a_manifest_of_the_first_release_is_what_its_seed_still_gives(reference, tmp_path):
    for name in ("curated", "scenes"):
        shutil.copytree(reference / "stored" / "7150e9a" / name, tmp_path / name)
    stored = Manifest.read(tmp_path / "curated" / "manifest.json")
    wanted = {entry.file.removesuffix(".jpg"): entry.split for entry in stored.entries}
    assert [kept(stored.root, tmp_path / name) for name in ("curated", "new")] == [wanted] * 2
