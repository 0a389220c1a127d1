import json

import numpy as np
import PIL.Image
import pytest
from PIL import ImageEnhance

from tests.builders import box, release, write
from widerperson import InputError
from widerperson.curation.files import detections_by_file
from widerperson.curation.photos import curate, duplicates_across_splits, grouping
from widerperson.curation.photos.curating import drawn_splits
from widerperson.curation.photos.hashing import hash_photos
from widerperson.curation.photos.manifest import Manifest


def scene(seed):
    blobs = np.random.default_rng(seed).integers(220, size=(18, 24, 3), dtype=np.uint8)
    return PIL.Image.fromarray(blobs).resize((320, 240), PIL.Image.Resampling.BICUBIC)


def save(picture, path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, **{"quality": 90} | settings)
    return path


def plant(picture, stem):
    """Half the size, JPEG quality 30, and 10% brighter."""
    return [
        save(picture.reduce(2), stem.with_name(f"{stem.name}_half.jpg")),
        save(picture, stem.with_name(f"{stem.name}_rough.jpg"), quality=30),
        save(
            ImageEnhance.Brightness(picture).enhance(1.1),
            stem.with_name(f"{stem.name}_bright.jpg"),
            quality=75,
        ),
    ]


def flipped(bits, count, start=0):
    """With `count` of the fine bits changed, and a quarter as many of the coarse."""
    changed = bits.copy()
    changed[start // 4 : (start + count) // 4] ^= 1
    changed[64 + start : 64 + start + count] ^= 1
    return changed


def grouped(*rows):
    return grouping.groups_of([np.packbits(row).tobytes() for row in rows])


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "photos"
    for number in range(3):
        save(scene(number), root / f"{number}.jpg", quality=95)
    plant(scene(0), root / "copies" / "=0 <b>")
    (exif := PIL.Image.Exif())[0x0112] = 6
    save(scene(1).rotate(90, expand=True), root / "copies" / "turned.JPG", exif=exif)
    write(root / "cut.jpg", (root / "2.jpg").read_bytes()[:5000])
    write(root / "page.html", "Not found")
    write(root / ".DS_Store", "")
    return root


def test_copies_of_a_thin_strip_have_thumbnails(cli, tmp_path):
    for name in ("a.png", "b.png"):
        save(scene(0).resize((1000, 2)), tmp_path / "photos" / name)
    assert cli("curate", tmp_path / "photos", "--out", tmp_path / "out").code == 0
    sizes = [PIL.Image.open(file).size for file in tmp_path.glob("out/*/*.jpg")]
    assert sizes == [(220, 1), (220, 1)]


def test_the_best_copy_is_kept_and_no_original_is_touched(cli, folder):
    before = {file: file.read_bytes() for file in folder.rglob("*.*")}
    done = cli("curate", folder, "--out", out := folder / "curated", "--json")
    assert json.loads(done.out)["counts"] == dict(kept=3, duplicate=4, sparse=0, unreadable=2)
    assert "cut.jpg, page.html" in done.err
    root, entries, *_ = vars(Manifest.read(out / "manifest.json")).values()
    assert (root, [entry.file for entry in entries if entry.status == "kept"]) == (
        folder,
        ["0.jpg", "1.jpg", "2.jpg"],
    )
    page = (out / "groups.html").read_text()
    assert ("&lt;b&gt;_half" in page, "<b>_half" in page, "truncated" in page) == (
        True,
        False,
        True,
    )
    assert len(list((out / "groups_thumbnails").iterdir())) == 6

    assert "--overwrite" in cli("curate", folder, "--out", out).err
    assert cli("curate", folder, "--out", out, "--json", "--overwrite").out == done.out
    assert all(file.read_bytes() == content for file, content in before.items())


def test_photos_as_they_are_downloaded(tmp_path):
    (root := tmp_path / "photos").mkdir()
    save(scene(0), tmp_path / "elsewhere" / "download", format="JPEG")
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "loop").symlink_to(root)
    for seed in (1, 2):  # black all over, and told apart by their transparency alone
        (shape := PIL.Image.new("RGBA", (320, 240))).putalpha(scene(seed).convert("L"))
        save(shape, root / f"{seed}.png")
    kept = [
        entry.file for entry in curate(root, tmp_path / "out").entries if entry.status == "kept"
    ]
    assert kept == ["1.png", "2.png", "linked/download"]


def test_curating_again_moves_and_displaces_no_photo_that_was_kept(folder, tmp_path):
    before = {e.file: e.split for e in curate(folder, tmp_path / "out").entries if e.split}
    save(scene(2).resize((640, 480)), folder / "0_larger.jpg")
    for seed in range(3, 9):
        save(scene(seed), folder / f"0_{seed}.jpg")
    after = {
        e.file: e.split for e in curate(folder, tmp_path / "out", overwrite=True).entries if e.split
    }
    assert (len(after), after | before) == (9, after)


def test_a_name_stays_text_in_the_spreadsheet(tmp_path):
    save(scene(0), tmp_path / "photos" / "=1+1.jpg")
    curate(tmp_path / "photos", tmp_path)
    assert "\n'=1+1.jpg,kept" in (tmp_path / "manifest.csv").read_text()


def test_sparse_photos_are_dropped_by_what_detect_writes(cli, folder, trained, tmp_path):
    detect = ("detect", trained.folder / "final.pth", folder, "--out", tmp_path / "found")
    assert cli(*detect).code == 1
    assert "Skipped" in cli(*detect, "--skip-unreadable").err
    file = tmp_path / "found" / "detections.json"
    assert (
        curate(folder, tmp_path / "all", detections=file, min_score=0).summary()["counts"]["kept"]
        == 3
    )

    scores = {"0.jpg": [0.9, 0.5], "1.jpg": [0.9, 0.4]}
    write(
        file, [box(0, 0, 9, 9, image_id=name, score=s) for name, own in scores.items() for s in own]
    )
    entries = curate(folder, tmp_path / "out", detections=file, min_people=2).entries
    assert [(e.status, e.people) for e in entries[:3]] == [
        ("kept", 2),
        ("sparse", 1),
        ("sparse", 0),
    ]


@pytest.mark.parametrize(
    ("given", "position"),
    [
        ("day/a/1.jpg", 0),
        ("b/1.jpg", 1),
        ("2020/day/b/1.jpg", 1),
        ("a\\1.jpg", 0),
        (2, 2),
        ("1", None),
    ],
)
def test_detections_find_their_photo_from_any_folder_and_never_by_a_shared_name(
    tmp_path, given, position
):
    file = write(tmp_path / "found.json", [box(0, 0, 9, 9, image_id=given, score=1)])
    files = ["day/a/1.jpg", "day/b/1.jpg", "day/b/002.jpg"]
    if position is None:
        with pytest.raises(InputError, match="names no single one"):
            detections_by_file(file, files)
    else:
        assert list(detections_by_file(file, files)) == [position]


def test_the_split_has_the_papers_proportions_and_follows_the_seed():
    first, again, other = (drawn_splits(13_382, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert [first.count(name) for name in ("train", "val", "test")] == [8000, 1000, 4382]
    assert first == again != other
    assert drawn_splits(0, np.random.default_rng(0)) == []


def test_only_copies_in_different_splits_are_listed_across_splits(tmp_path):
    for split, seeds in dict(train=dict(a=0, b=1, c=1), val=dict(d=0, e=2)).items():
        release(tmp_path, {name: [] for name in seeds}, split)
        for name, seed in seeds.items():
            save(scene(seed), tmp_path / "Images" / f"{name}.jpg")
    [group] = duplicates_across_splits(tmp_path, tmp_path / "out").groups()
    assert [(e.file, e.split) for e in group] == [
        ("Images/a.jpg", "train"),
        ("Images/d.jpg", "val"),
    ]


def test_across_splits_states_the_leak_and_the_whole_size_of_each_split(cli, tmp_path):
    seeds = dict(train=[0, 1, 1, 2], val=[0, 0, 3], test=[3, 4])
    for split, own in seeds.items():
        release(tmp_path / "data", {f"{split}{at}": [] for at in range(len(own))}, split)
        for at, seed in enumerate(own):
            save(scene(seed), tmp_path / "data" / "Images" / f"{split}{at}.jpg")
    command = ["curate", tmp_path / "data", "--out", tmp_path / "out", "--across-splits"]
    said = [
        "2 of the 3 images in val (66.7%) have a copy in train.",
        "1 of the 2 images in test (50%) has a copy in val.",
    ]
    assert cli(*command).out.splitlines() == ["train: 4, val: 3, test: 2", *said]
    page = (tmp_path / "out" / "groups.html").read_text()
    assert all(text in page for text in [*said, "train 4, val 3, test 2", "--max-distance"])
    summary = json.loads(cli(*command, "--overwrite", "--json").out)
    assert summary["splits"] == dict(train=4, val=3, test=2)
    assert summary["leaks"][0] == dict(split="val", images=3, copied=2, other_split="train")


@pytest.mark.parametrize(
    ("val", "said"),
    [
        ({}, "val was not checked: 2 of its 2 images cannot be read"),
        (dict(c=0), "val was not checked in full: 1 of its 2 images cannot be read"),
        (dict(c=1, d=None), "val was not checked in full: 1 of its 2 images cannot be read"),
    ],
)
def test_a_split_with_images_that_cannot_be_read_is_not_called_clean(cli, tmp_path, val, said):
    release(tmp_path, dict(a=[]), "train")
    release(tmp_path, dict(c=[], d=[]), "val")
    for name, seed in (dict(a=0) | val).items():
        file = tmp_path / "Images" / f"{name}.jpg"
        write(file, "damaged") if seed is None else save(scene(seed), file)
    done = cli("curate", tmp_path, "--out", tmp_path / "out", "--across-splits")
    assert done.code == 1
    for text in (done.out + done.err, (tmp_path / "out" / "groups.html").read_text()):
        assert (said in text, "No image was found" in text) == (True, False)
        assert ("has a copy in train" in text) == (val.get("c") == 0)


def test_the_page_explains_bits_and_its_way_to_overrule_works(tmp_path):
    plant(scene(0), tmp_path / "photos" / "a")
    curate(tmp_path / "photos", out := tmp_path / "out")
    page = (out / "groups.html").read_text()
    assert all(text in page for text in ("<b>Bits away</b> counts", "manifest.json", "--overwrite"))
    content = json.loads((out / "manifest.json").read_text())
    dropped = next(image for image in content["images"] if image["status"] == "duplicate")
    dropped.update(status="kept", split="val")
    (out / "manifest.json").write_text(json.dumps(content))
    curate(tmp_path / "photos", out, overwrite=True)
    assert "Kept by your edit, in val" in (out / "groups.html").read_text()


def test_a_chain_of_near_hashes_is_one_group_and_both_hashes_must_agree():
    first, stranger = np.random.default_rng(0).integers(2, size=(2, 320), dtype=np.uint8)
    near = flipped(first, 48)
    assert grouped(first, stranger, flipped(near, 48, start=48), near, first) == [[0, 2, 3, 4]]
    assert grouped(first, flipped(first, 49)) == []
    assert grouped(first, np.concatenate([first[:64], stranger[64:]])) == []


@pytest.mark.parametrize("seed", range(3))
def test_blocks_give_the_groups_that_comparing_every_pair_gives(seed, monkeypatch):
    monkeypatch.setattr(grouping, "_BLOCK", 16)
    rng = np.random.default_rng(seed)
    # Turning a photo reorders the hashes of its orientations.
    turns = rng.integers(8, size=(90, 1)) ^ np.arange(8)
    rows = rng.integers(2, size=(25, 8, 320))[rng.integers(25, size=(90, 1)), turns]
    rows ^= rng.random((90, 1, 320)) < 0.1
    differ = rows[:, None, :1] != rows
    near = (differ[..., :64].sum(axis=3) <= 12) & (differ[..., 64:].sum(axis=3) <= 48)
    joined = near.any(axis=2)
    for _ in range(7):
        joined = joined @ joined
    wanted = {tuple(np.flatnonzero(row)) for row in joined if row.sum() > 1}
    assert len(wanted) > 5
    assert set(map(tuple, grouped(*rows))) == wanted


def test_planted_copies_of_real_photos_are_found(reference, tmp_path):
    photos = sorted((reference / "inria" / "images").iterdir())[::9]
    copies = [plant(PIL.Image.open(photo), tmp_path / photo.stem) for photo in photos]
    hashes = [each.phash for each in hash_photos([*photos, *(c for own in copies for c in own)])]
    group_of = {at: n for n, group in enumerate(grouping.groups_of(hashes)) for at in group}
    found = [
        group_of.get(len(photos) + at, -1) == group_of.get(at // 3) for at in range(3 * len(photos))
    ]
    assert np.mean(found) >= 0.99
    assert len(set(group_of.values())) == len(photos)


def test_detections_find_their_photos_in_a_renamed_folder(tmp_path):
    row = dict(image_id="holiday/a.jpg", category_id=1, bbox=[1, 2, 3, 4], score=0.5)
    file = write(tmp_path / "found.json", [row])
    assert list(detections_by_file(file, ["photos/b.jpg", "photos/a.jpg"])) == [1]
