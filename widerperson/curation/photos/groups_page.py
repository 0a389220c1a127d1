"""A page on which to look over what was taken for copies."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

from widerperson.curation.files import THUMBNAILS
from widerperson.curation.photos.manifest import Entry, Manifest
from widerperson.data.images import jpeg, read_shrunk
from widerperson.outputs import Outputs
from widerperson.progress import track
from widerperson.report import Page

PAGE = "groups.html"
SHOWN_OF_A_GROUP, _SIDE_PX = 12, 220


def write_groups_page(manifest: Manifest, outputs: Outputs) -> None:
    """The least alike come first, among the groups and within each."""
    groups = [[best, *sorted(rest, key=_doubt)] for best, *rest in manifest.groups()]
    groups.sort(key=lambda group: _doubt(group[1]))

    def drawn(file: str) -> bytes:
        picture, _ = read_shrunk(manifest.root / file, _SIDE_PX)
        picture.thumbnail((_SIDE_PX, _SIDE_PX))
        return jpeg.encoded(picture, quality=85)

    files = {entry.file for group in groups for entry in group[:SHOWN_OF_A_GROUP]}
    shown = {outputs.folder / thumbnail(file): file for file in files}
    with ThreadPoolExecutor() as pool:
        drawing = zip(shown, pool.map(drawn, shown.values()), strict=True)
        for path, content in track(drawing, "Drawing the groups", len(shown)):
            with outputs.writing(path) as temporary:
                temporary.write_bytes(content)
    outputs.remove(path for path in (outputs.folder / THUMBNAILS).glob("*") if path not in shown)
    summary = manifest.summary()
    facts = {name.capitalize(): f"{count:,}" for name, count in summary["counts"].items() if count}
    facts["Splits"] = ", ".join(
        f"{name} {count:,}" for name, count in sorted(summary["splits"].items())
    )
    html = Page(f"Copies in {manifest.root.resolve().name}", facts, [], []).render(
        "curation/photos/groups.html",
        groups=groups,
        shown=SHOWN_OF_A_GROUP,
        thumbnail=thumbnail,
        unreadable=[entry for entry in manifest.entries if entry.reason],
    )
    outputs.write_text(outputs.folder / PAGE, html)


def thumbnail(file: str) -> str:
    return f"{THUMBNAILS}/{hashlib.sha256(os.fsencode(file)).hexdigest()[:16]}.jpg"


def _doubt(entry: Entry) -> int:
    return -(entry.distance or 0)
