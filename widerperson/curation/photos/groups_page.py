"""A page on which to look over what was taken for copies."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from widerperson.curation.files import THUMBNAILS
from widerperson.curation.photos import leaks
from widerperson.curation.photos.hashing import DECODERS
from widerperson.curation.photos.manifest import Entry, Manifest
from widerperson.data.images import jpeg, read_shrunk
from widerperson.outputs import Outputs
from widerperson.progress import track
from widerperson.report import Page
from widerperson.report.pictures import fitted

PAGE = "groups.html"
SHOWN_OF_A_GROUP, _SIDE_PX = 12, 220


def write_groups_page(manifest: Manifest, outputs: Outputs) -> None:
    """The least alike come first, among the groups and within each."""
    groups = [[best, *sorted(rest, key=_doubt)] for best, *rest in manifest.groups()]
    groups.sort(key=lambda group: min(map(_doubt, group)))
    if manifest.is_across_splits:
        groups = list(map(_each_split_first, groups))

    def drawn(file: str) -> bytes:
        picture, _ = read_shrunk(manifest.root / file, _SIDE_PX)
        return jpeg.encoded(fitted(picture, _SIDE_PX), quality=85)

    files = {entry.file for group in groups for entry in group[:SHOWN_OF_A_GROUP]}
    shown = {outputs.folder / thumbnail(file): file for file in files}
    with ThreadPoolExecutor(DECODERS) as pool:
        drawing = zip(shown, pool.map(drawn, shown.values()), strict=True)
        for path, content in track(drawing, "Drawing the groups", len(shown)):
            outputs.write_bytes(path, content)
    outputs.remove(path for path in (outputs.folder / THUMBNAILS).glob("*") if path not in shown)
    summary = manifest.summary()
    title = f"Copies in {manifest.root.resolve().name}"
    said = []
    facts = {name.capitalize(): f"{count:,}" for name, count in summary["counts"].items() if count}
    if manifest.is_across_splits:
        title = f"Copies across the splits of {manifest.root.resolve().name}"
        facts = {"Images": f"{len(manifest.entries):,}"}
        said = leaks.describe(manifest.leaks(), manifest.unchecked())
    sizes = summary["splits"].items()
    facts["Splits"] = ", ".join(f"{name} {count:,}" for name, count in sizes)
    html = Page(title, facts, [], []).render(
        "curation/photos/groups.html",
        groups=groups,
        leaks=said,
        max_distance=manifest.settings["max_distance"],
        shown=SHOWN_OF_A_GROUP,
        thumbnail=thumbnail,
        unreadable=[entry for entry in manifest.entries if entry.reason],
    )
    outputs.write_text(outputs.folder / PAGE, html)


def thumbnail(file: str) -> str:
    return f"{THUMBNAILS}/{hashlib.sha256(os.fsencode(file)).hexdigest()[:16]}.jpg"


def _each_split_first(group: list[Entry]) -> list[Entry]:
    """So that the part of a large group that is shown has every split in it."""
    firsts = {entry.split: at for at, entry in reversed(list(enumerate(group)))}.values()
    return [group[at] for at in sorted(range(len(group)), key=lambda at: at not in firsts)]


def _doubt(entry: Entry) -> int:
    return -(entry.distance or 0)
