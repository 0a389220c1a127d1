import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import yapf  # noqa: F401  mmengine needs it, and the workers would race to write its cache

from tests.builders import (
    QUICK,
    ROOT,
    TINY,
    as_options,
    citypersons,
    photo,
    runner,
    seq_video,
    vbb,
    write,
)
from tests.raw_frames import write_raw_scenes
from widerperson import convert, read_annotations
from widerperson.cli import main
from widerperson.data.raw.slicing import slice_split
from widerperson.data.scenes.street import write_scenes

# So that `auto` is float32 on every CPU, here and in the processes that tests start.
os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
if "PYTEST_XDIST_WORKER" in os.environ:  # each worker has a core
    os.environ["OMP_NUM_THREADS"] = "1"


def pytest_collection_modifyitems(items):
    for item in items:
        if {"train", "trained"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("slow")


@pytest.fixture(scope="session")
def reference():
    """Real data and the official tools' results on it, which may not be redistributed."""
    folder = Path(os.environ.get("WIDERPERSON_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the reference data: set WIDERPERSON_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session")
def expected(reference):
    return json.loads((reference / "expected.json").read_text())


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    for seed, (split, count) in enumerate({"train": 6, "val": 3, "test": 2}.items()):
        write_scenes(root, split, count, np.random.default_rng(seed))
    return root


@pytest.fixture(scope="session")
def other_scenes(tmp_path_factory):
    """In COCO's format, and so under another protocol."""
    root = tmp_path_factory.mktemp("other")
    for seed, (split, count) in enumerate({"train": 4, "val": 2}.items(), start=5):
        write_scenes(root, split, count, np.random.default_rng(seed))
    for split in ("train", "val"):
        convert(root, file := root / f"{split}.json", to="coco", split=split)
        write(file, json.loads(file.read_text()) | dict(info={}))  # which names its first format
        (root / f"{split}.txt").unlink()
    shutil.rmtree(root / "Annotations")
    return root


@pytest.fixture(scope="session")
def aodraw(tmp_path_factory):
    """Generated RAW frames in AODRaw's layout, with slices of 384 px and its 62 classes."""
    root = tmp_path_factory.mktemp("AODRaw")
    for seed, (split, days, nights) in enumerate([("train", 1, 1), ("test", 3, 3)]):
        write_raw_scenes(root, split, days, nights, np.random.default_rng(seed))
        content = json.loads(
            (file := root / "annotations" / f"{split}_annotations.json").read_text()
        )
        content["categories"] += [
            dict(id=number, name=f"thing {number}") for number in range(3, 63)
        ]
        write(file, content)
        slice_split(root, split, size_px=384, overlap_px=0, skip_empty=False)
    return root


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """A finished run of a few steps. Tests must leave its folder as it is."""
    from widerperson.experiments import train

    folder = tmp_path_factory.mktemp("run")
    return train("demo/frcnn_r18_scratch", data_root=scenes, work_dir=folder, options=QUICK)


@pytest.fixture
def cli(capsys):
    return runner(main, capsys)


@pytest.fixture(scope="session")
def caltech(reference, tmp_path_factory):
    """The real test annotations, read once."""
    folder = tmp_path_factory.mktemp("caltech")
    with tarfile.open(reference / "caltech" / "annotations.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            write(folder / member.name, archive.extractfile(member).read())
    return read_annotations(folder)


@pytest.fixture(scope="session")
def benchmarks(scenes, tmp_path_factory):
    """Generated data in the real layout of each of the paper's datasets, by name."""
    city, videos = tmp_path_factory.mktemp("CityPersons"), tmp_path_factory.mktemp("Caltech")
    boxes = [(c, *box, 0, *box) for c, box in ((1, (300, 99, 330, 800)), (0, (999, 9, 500, 500)))]
    for split, place in (("train", "aachen"), ("val", "lindau")):
        rows = {f"{place}_00000{n}_000019_leftImg8bit.png": boxes for n in range(2)}
        citypersons(city / "annotations" / f"anno_{split}.mat", rows)
        (folder := city / "leftImg8bit" / split / place).mkdir(parents=True)
        ramp = PIL.Image.linear_gradient("L").rotate(180 if split == "val" else 0)
        for name in rows:
            ramp.resize((2048, 1024)).save(folder / name)
    people = [("person", (100, 50, 150, 360)), ("people", (400, 50, 200, 200))]
    for video, frames in (("set00/V000", 6), ("set06/V000", 60)):
        vbb(videos / "annotations" / f"{video}.vbb", dict.fromkeys(range(frames), people), frames)
        seq_video(videos / f"{video}.seq", frames)
    return dict(widerperson=scenes, citypersons=city, caltech=videos)


@pytest.fixture(scope="session")
def crowdhuman(tmp_path_factory):
    """One image in CrowdHuman's layout, with a person who leaves it."""
    crowd = tmp_path_factory.mktemp("CrowdHuman")
    gtboxes = [dict(tag="person", fbox=[-9, 20, 50, 150]), dict(tag="mask", fbox=[99, 0, 60, 60])]
    write(crowd / "annotation_train.odgt", dict(ID="1,a", gtboxes=gtboxes))
    photo(crowd / "Images" / "1,a.jpg", (200, 160))
    return crowd


@pytest.fixture
def train(cli, scenes, tmp_path):
    """The command, for a few steps in `tmp_path / "run"`."""

    def run(*arguments, config=TINY, data_root=scenes, options=()):
        places = ("--data-root", data_root, "--work-dir", tmp_path / "run")
        return cli("train", config, *places, *as_options(QUICK | dict(options)), *arguments)

    return run
