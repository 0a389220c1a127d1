"""`eval` beside COCO's tools, and `eval` and `stats` on ten times the data. As whole commands."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.measuring import Row, Settings, in_turns, middle
from widerperson import write
from widerperson.data import Annotations, Detections, Floats, read_annotations, read_detections
from widerperson.data.annotations import Image
from widerperson.data.formats import widerperson
from widerperson.data.names import as_numbers

TIMES, FULLEST = 10, 10_000


def scoring(settings: Settings) -> list[Row]:
    truth = read_annotations(settings.data)
    found = read_detections(submission := _submission(settings, truth))
    files = _as_coco(truth, found, settings.scratch)
    peers = [name for name in ("pycocotools", "hotcoco") if find_spec(name)]
    commands = [_command("eval", *files), _command("eval", settings.data, submission)]
    commands += [["-m", "benchmarks.peers.coco_eval", name, *files] for name in peers]
    ours, released, *theirs = map(middle, in_turns(commands, 3 * settings.repeats))
    seconds = dict(zip(peers, theirs, strict=True))
    return [
        Row("eval of COCO files, three subsets", "pycocotools, one", "s", 2, ours, theirs[0]),
        Row(
            "eval of COCO files, three subsets",
            "hotcoco, one",
            "s",
            1,
            ours,
            seconds.get("hotcoco"),
        ),
        Row("eval of the release", "pycocotools, one", "s", 1, released, theirs[0]),
    ]


def scaling(settings: Settings) -> list[Row]:
    """Both sizes are copies of the split, without its `.mat`."""
    truth = read_annotations(settings.data)
    found = read_detections(_submission(settings, truth)).by_image()
    tables = [found.get(image.id, np.empty((0, 5))) for image in truth.images]
    once, many = (_copies(truth, tables, settings.scratch / f"x{n}", n) for n in (1, TIMES))
    fullest = int(np.bincount(truth.image_index).argmax())
    tables[fullest] = _jittered(truth.boxes_xyxy[truth.image_index == fullest], FULLEST)
    crowded = _copies(truth, tables, settings.scratch / "crowded", 1)
    commands = [_command("eval", root, root / "found") for root in (once, many, crowded)]
    commands += [_command("stats", root, "--split", "val") for root in (once, many)]
    runs = in_turns(commands, settings.repeats)
    rows = []
    for work, ours, base, target in (
        (f"eval on {TIMES} times val", runs[1], runs[0], 12),
        (f"stats on {TIMES} times val", runs[4], runs[3], 12),
        (f"eval with {FULLEST:,} detections in one image", runs[2], runs[0], 2),
    ):
        peaks = [middle(each, lambda cost: cost.megabytes) for each in (ours, base)]
        rows.append(Row(work, "val", "s", target, middle(ours), middle(base), is_ceiling=True))
        rows.append(Row(work, "val", "MB", target, peaks[0], peaks[1], is_ceiling=True))
    if find_spec("hotcoco"):
        files = _as_coco(read_annotations(many), read_detections(many / "found"), many)
        commands = [
            _command("eval", *files),
            ["-m", "benchmarks.peers.coco_eval", "hotcoco", *files],
        ]
        own, theirs = map(middle, in_turns(commands, settings.repeats))
        work = f"eval of COCO files, {TIMES} times val"
        rows.append(Row(work, "hotcoco, one subset", "s", 2, own, theirs, is_ceiling=True))
    return rows


def _as_coco(truth: Annotations, found: Detections, folder: Path) -> list[Path]:
    """Ignored boxes are crowds of the one category, so that COCO's tools have the same boxes."""
    people = replace(truth, class_ids=np.ones_like(truth.class_ids), class_names={1: "person"})
    numbered = replace(found, image_ids=tuple(as_numbers(found.image_ids)))
    write(people, folder / "truth.json", "coco")
    write(numbered, folder / "found.json", "coco")
    return [folder / "truth.json", folder / "found.json"]


def _command(*arguments: object) -> list[object]:
    return ["-m", "widerperson", *arguments]


def _submission(settings: Settings, truth: Annotations) -> Path:
    """The reference data's, or else one that is made as that was, by jittering the truth."""
    if not (path := settings.data / "pred_synthetic").is_dir():
        boxes = (truth.boxes_xyxy[rows] for rows in truth.rows_by_image())
        found = {i.id: _jittered(own, len(own)) for i, own in zip(truth.images, boxes, strict=True)}
        if not (path := settings.scratch / "jittered").is_dir():
            write(Detections.from_images(found), path, "widerperson")
    return path


def _jittered(boxes_xyxy: Floats, count: int) -> Floats:
    rng, boxes = np.random.default_rng(0), np.resize(boxes_xyxy, (count, 4))
    moved = boxes + np.tile(rng.normal(0, 0.1, (count, 2)) * (boxes[:, 2:] - boxes[:, :2]), 2)
    return np.column_stack([moved.round(1), rng.random(count).round(3)])


def _copies(truth: Annotations, found: list[Floats], root: Path, times: int) -> Path:
    rows = np.column_stack([truth.class_ids, truth.boxes_xyxy])
    tables = [rows[own] for own in truth.rows_by_image()] * times
    images = [Image(f"{at:06d}", f"{at:06d}.jpg") for at in range(len(tables))]
    write(widerperson.from_tables(root / "val.txt", images, tables, True), root, "widerperson")
    named = dict(zip((image.id for image in images), found * times, strict=True))
    write(Detections.from_images(named), root / "found", "widerperson")
    return root
