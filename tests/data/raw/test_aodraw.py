"""AODRaw's layout, its slicer, and RAW files of one's own with COCO boxes."""

import json

import numpy as np
import PIL.Image
import pytest

from rawlight import Profile
from rawlight.frame import Doubt
from rawlight.jobs import Camera
from tests.builders import box, coco, photo, write
from tests.rawlight.cameras import dng, png
from widerperson import InputError, read_annotations
from widerperson.data import Role
from widerperson.data.raw.iso_table import listed_isos, read_iso_table
from widerperson.data.raw.sensor_images import SensorImages
from widerperson.data.raw.slicing import slice_split, window_starts

BY_ISO = Profile(
    dict(black_dn=512, white_dn=16383, read_noise_dn=2),
    {iso: dict(gain_dn_per_e=iso / 400) for iso in (100, 800)},
)
NAMES = ("person", "car", "ignore")


def numbered(rows, columns):
    """Each site says where it is."""
    return (1000 + 100 * np.arange(rows)[:, None] + np.arange(columns)).astype(np.uint16)


def release(root, boxes=(), size_wh=(64, 40), orientation=1, iso=800, mosaic=None):
    """One frame, whose mosaic has a margin of 2 rows and 4 columns round its JPEG."""
    stored = size_wh[::-1] if orientation > 4 else size_wh
    mosaic = numbered(stored[1] + 4, stored[0] + 8) if mosaic is None else mosaic
    dng(root / "images" / "00000041.ARW", mosaic, iso=iso)
    (exif := PIL.Image.Exif())[274] = orientation
    exif[0x8769] = {34855: iso}
    PIL.Image.new("RGB", stored).save(root / "images" / "00000041.JPG", exif=exif)
    image = dict(id=0, file_name="00000041.png", width=size_wh[0], height=size_wh[1])
    content = dict(
        images=[image | dict(tag=["low_light", "rain"])],
        annotations=[dict(each, image_id=0) for each in boxes],
        categories=[dict(id=number, name=name) for number, name in enumerate(NAMES)],
    )
    write(root / "annotations" / "test_annotations.json", content)
    return root


def sliced(root, **settings):
    made = slice_split(root, **dict(size_px=32, overlap_px=8, skip_empty=False) | settings)
    return json.loads(made.annotations.read_text())


def test_the_windows_of_a_frame_of_6000_by_4000():
    assert window_starts(6000, 1280, 300) == [0, 980, 1960, 2940, 3920, 4720]
    assert window_starts(4000, 1280, 300) == [0, 980, 1960, 2720]
    assert window_starts(1280, 1280, 300) == [0]
    assert window_starts(2261, 1280, 300) == [0, 980]


def test_a_full_size_frame_gives_the_releases_names_shapes_and_records(tmp_path):
    frame = np.full((4004, 6008), 600, dtype=np.uint16)
    root = release(tmp_path, [box(4800, 2800, 50, 99, category_id=0)], (6000, 4000), mosaic=frame)
    made = slice_split(root)
    content = json.loads(
        (root / "annotations" / "test_annotations_slice_1280_300.json").read_text()
    )
    corners = [(3920, 1960), (3920, 2720), (4720, 1960), (4720, 2720)]
    names = [f"00000041__1280__{x}___{y}.npy" for x, y in corners]
    assert [image["file_name"] for image in content["images"]] == names
    assert [(i["ori_id"], i["x_start"], i["y_start"]) for i in content["images"]] == [
        (0, *c) for c in corners
    ]
    assert content["annotations"][-1]["bbox"] == [80, 80, 50, 99]
    planes = np.load(root / "images_slice_raw" / names[-1])
    assert (made.written, planes.shape, planes.dtype, planes.max()) == (
        4,
        (4, 640, 640),
        "float32",
        600,
    )


def test_planes_are_r_g_b_g_of_the_centre_crop_with_the_black_level_in(tmp_path):
    sliced(release(tmp_path))
    planes = np.load(tmp_path / "images_slice_raw" / "00000041__32__24___8.npy")
    first = 1000 + 100 * (8 + 2) + (24 + 4)
    assert planes[:, 0, 0].tolist() == [first, first + 1, first + 101, first + 100]
    assert planes[0, 1, 1] == first + 202


def test_a_frame_is_turned_by_its_jpegs_exif_and_a_portrait_one_is_tagged(tmp_path):
    sliced(release(tmp_path, size_wh=(40, 64), orientation=6))
    truth = read_annotations(tmp_path)
    assert truth.images[0].tags == ("low_light", "rain", "portrait")
    frame = SensorImages(truth, BY_ISO)[0].frame
    assert np.array_equal(frame.mosaic_dn, np.rot90(numbered(44, 72)[2:-2, 4:-4], -1)[:32, :32])
    assert frame.cfa_name == "GRBG"  # as it truly lies, whatever the planes are called


@pytest.mark.parametrize("jpeg_wh", [(40, 64), (64, 40)])
@pytest.mark.parametrize(("raw_says", "quarters"), [(1, 1), (8, 1), (6, -1)])
def test_a_portrait_frame_whose_jpeg_has_no_orientation_is_turned_as_exif_8(
    tmp_path, jpeg_wh, raw_says, quarters
):
    root, mosaic = release(tmp_path, size_wh=(40, 64)), numbered(44, 72)
    dng(root / "images" / "00000041.ARW", mosaic, iso=800, orientation=raw_says)
    PIL.Image.new("RGB", jpeg_wh).save(root / "images" / "00000041.JPG")
    sliced(root)
    frame = SensorImages(read_annotations(root), BY_ISO)[0].frame
    assert np.array_equal(frame.mosaic_dn, np.rot90(mosaic[2:-2, 4:-4], quarters)[:32, :32])
    assert frame.cfa_name == ("GBRG" if quarters == 1 else "GRBG")


def test_windows_with_only_crowds_are_skipped_and_corners_are_truncated(tmp_path):
    boxes = [box(15.7, 1.9, 10.2, 5.5, category_id=0), box(58, 34, 5, 5, category_id=0, iscrowd=1)]
    made = slice_split(release(tmp_path, boxes), size_px=32, overlap_px=8)
    content = json.loads(made.annotations.read_text())
    assert [(i["x_start"], i["y_start"]) for i in content["images"]] == [(0, 0)]
    assert [each["bbox"] for each in content["annotations"]] == [[15, 1, 10, 6]]


def test_slicing_replaces_no_file(tmp_path):
    theirs = write(tmp_path / "images_slice_raw" / "00000041__32__0___0.npy", "mine")
    assert (len(sliced(release(tmp_path))["images"]), theirs.read_text()) == (6, "mine")


def test_a_box_under_two_fifths_inside_is_a_crowd_and_corners_stop_at_the_last_site(tmp_path):
    boxes = [box(x, 0, 10, 10, category_id=c) for x, c in ((28, 0), (29, 1), (32, 0))]
    content = sliced(release(tmp_path, [*boxes, box(0, 0, 5, 5, category_id=1, iscrowd=1)]))
    first = [(b["bbox"], b["iscrowd"]) for b in content["annotations"] if b["image_id"] == 0]
    assert first == [([28, 0, 3, 10], 0), ([29, 0, 2, 10], 1), ([0, 0, 5, 5], 1)]


def test_the_releases_own_annotations_are_kept_and_only_their_slices_cut(tmp_path):
    image = dict(id=0, file_name="00000041__32__24___8.png", width=32, height=32, ori_id=0)
    listed = write(
        release(tmp_path) / "annotations" / "test_annotations_slice_32_8.json",
        dict(images=[image], annotations=[], categories=[dict(id=0, name="person")]),
    )
    with pytest.raises(InputError, match="widerperson light slice"):
        SensorImages(read_annotations(tmp_path), BY_ISO)
    before = listed.read_bytes()
    assert [slice_split(tmp_path, size_px=32, overlap_px=8).written for _ in "12"] == [1, 0]
    assert listed.read_bytes() == before
    assert read_annotations(tmp_path).images[0].tags == ("low_light", "rain")  # from its frame


def test_person_is_found_by_name_and_ignore_is_a_region(tmp_path):
    root = release(tmp_path, [box(0, 0, 5, 5, category_id=number) for number in range(3)])
    truth = read_annotations(root)
    assert (truth.split, truth.person_class) == ("test", 0)
    assert truth.roles.tolist() == [Role.PERSON, Role.BACKGROUND, Role.IGNORE]
    sliced(root)
    truth = read_annotations(root)
    assert (truth.split, set(truth.origin_index())) == ("test_slices", {0})
    assert read_annotations(truth.source, "test_slices").sha256() == truth.sha256()


def test_a_slice_has_its_iso_from_a_table_or_its_original_or_its_jpeg(tmp_path):
    sliced(root := release(tmp_path))
    truth = read_annotations(root)

    def gain(**settings):
        return SensorImages(truth, BY_ISO, **settings)[0].sensor.gain_dn_per_e

    assert gain() == 2
    assert gain(iso_table=write(tmp_path / "iso.csv", "41,100\n")) == 0.25
    (root / "images" / "00000041.ARW").unlink()
    assert gain() == 2
    (root / "images" / "00000041.JPG").unlink()
    with pytest.raises(InputError, match=r"states no ISO.*--iso"):
        gain()


@pytest.mark.parametrize(
    "text",
    [
        "00000041.ARW,800\nb.dng,100",
        '\ufeffFile name;ISO\r\n"41";"800";\r\n\r\nB;100;\r\n',
        "ISO,file,lens\n800,00000041,wide\n100,b,long\n",
        "SourceFile\tISO\nimages\\00000041.JPG\t800.0\nb\t100\n",
    ],
)
def test_an_iso_table_as_people_save_it(tmp_path, text):
    write(tmp_path / "iso.csv", text)
    files = [tmp_path / "images" / name for name in ("00000041.ARW", "b.dng", "c.dng")]
    assert listed_isos(tmp_path / "iso.csv", files) == [800, 100, None]


def test_an_iso_table_tells_folders_apart(tmp_path):
    files = [tmp_path / folder / "1.npy" for folder in ("day", "night")]
    assert listed_isos(write(tmp_path / "iso.csv", "night/1.npy,3200"), files) == [None, 3200]
    for text, cause in (
        ("1.npy,100", "in both day and night"),
        ("2.npy,100", "none of the frames"),
    ):
        with pytest.raises(InputError, match=cause):
            listed_isos(write(tmp_path / "iso.csv", text), files)


def test_a_tagged_file_of_ones_own_is_not_taken_for_the_release(tmp_path):
    content = dict(images=[dict(id=1, file_name="a.dng", tag=["low_light"])])
    truth = read_annotations(write(tmp_path / "val_annotations.json", content))
    assert truth.image_path(truth.images[0]) == tmp_path / "a.dng"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a;12.800", "in plain digits"),
        ("a,auto", "line 1: expected a frame's name"),
        ("a,800\nb,1,600", "line 2: expected"),
        ("a,800\na.ARW,100", "line 2: a.ARW already has another ISO"),
        ("name,iso\n", "lists no frames"),
    ],
)
def test_a_bad_iso_table_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_iso_table(write(tmp_path / "iso.csv", text))


def test_a_raw_file_beside_the_annotated_jpeg_is_used_unless_photos_are_asked_for(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], size_wh=(64, 48)))
    dng(tmp_path / "photo1.DNG", np.full((50, 66), 712, dtype=np.uint16), iso=800)
    raw = SensorImages(truth, BY_ISO)
    assert (raw.are_photos, raw[0].frame.mosaic_dn.shape, raw[0].electrons()) == (
        False,
        (48, 64),
        100,
    )
    assert SensorImages(truth, "generic", photos=True)[0].frame.doubts[0] is Doubt.SIMULATED


def test_photos_and_raw_files_are_not_mixed(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], images=2, size_wh=(64, 48)))
    dng(tmp_path / "photo1.dng", np.zeros((48, 64), dtype=np.uint16))
    with pytest.raises(InputError, match=r"photo2\.jpg: has no RAW file.*--photos"):
        SensorImages(truth, "generic")


@pytest.mark.parametrize("size_wh", [(32, 24), (60, 45), (64, 12), (48, 64), (128, 96)])
def test_boxes_for_a_shrunken_or_turned_picture_are_not_laid_on_a_crop(tmp_path, size_wh):
    truth = read_annotations(coco(tmp_path / "val.json", [], size_wh=size_wh))
    dng(tmp_path / "photo1.dng", np.zeros((48, 64), dtype=np.uint16))
    with pytest.raises(InputError, match="is 64x48 upright, but annotated as"):
        SensorImages(truth, "generic")[0]


def test_a_deep_grey_png_is_a_mosaic_and_a_colour_one_a_photo(tmp_path):
    truth = read_annotations(
        write(tmp_path / "val.json", dict(images=[dict(id=1, file_name="a.png")]))
    )
    photo(tmp_path / "a.png")
    assert SensorImages(truth, "generic").are_photos
    png(tmp_path / "a.png", np.full((8, 8), 296, dtype=np.uint16))
    assert SensorImages(truth, "generic")[0].electrons() == pytest.approx(100)


def test_a_study_is_illustrative_while_it_uses_any_such_figure(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], size_wh=(64, 48)))
    dng(tmp_path / "photo1.dng", np.full((48, 64), 712, dtype=np.uint16), white=4095)

    def caveats(**stated):
        return SensorImages(truth, Camera(Profile.read("generic"), stated))[0].frame.doubts

    assert caveats(gain_dn_per_e=0.5) == [Doubt.ILLUSTRATIVE]
    assert caveats(gain_dn_per_e=0.5, read_noise_dn=2) == []


def test_a_study_refuses_a_frame_less_its_black_level(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], size_wh=(64, 48)))
    dng(tmp_path / "photo1.dng", np.full((48, 64), 300, dtype=np.uint16), iso=800)
    with pytest.raises(InputError, match="already subtracted"):
        SensorImages(truth, BY_ISO)[0]


def test_no_sensor_is_assumed_for_a_photo(tmp_path):
    truth = read_annotations(coco(tmp_path / "val.json", [], size_wh=(64, 48)))
    with pytest.raises(InputError, match="--sensor generic"):
        SensorImages(truth, None)[0]
