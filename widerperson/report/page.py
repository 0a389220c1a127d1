"""A report: one HTML page that needs no other file, and its figures and tables as files."""

import base64
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from widerperson.errors import InputError
from widerperson.files import StrPath, atomic, write_text
from widerperson.report.table import Table, printable
from widerperson.version import __version__

# Each page lists its files, so that the next one of that name can take their place.
_MANIFEST = re.compile(rb'<meta name="widerperson-files" content="([\w. ]*)">')
_MANIFEST_WITHIN_BYTES = 2**16


@dataclass(frozen=True)
class Crop:
    jpeg: bytes = field(repr=False)
    label: str
    image_name: str


@dataclass(frozen=True)
class Figure:
    name: str  # of its files
    caption: str
    png: bytes = field(repr=False)
    pdf: bytes = field(repr=False)
    crops: Mapping[str, Sequence[Crop]] | None = None  # which the page shows instead of `png`


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    items: Sequence[Table | Figure | None]  # None is skipped


@dataclass(frozen=True)
class Page:
    title: str
    facts: Mapping[str, str]
    notes: Sequence[str]  # what is left out, or may mislead
    sections: Sequence[Section]

    def save(self, path: StrPath) -> Path:
        """Write `NAME.html`, and the files in `NAME_files/`, which is returned.

        An earlier report of that name is replaced, and nothing else is.
        """
        page = Path(path).expanduser()
        earlier, folder = check_destination(page), _folder(page)
        stems, files = self._files()
        for taken in (name for name in files if name not in earlier and (folder / name).exists()):
            raise InputError(f"{folder / taken}: already exists, and is not from {page.name}.")
        # The page goes first: after a kill, it then still claims every file that was written.
        write_text(
            page,
            self.render(files=list(files), path_of=lambda item: f"{folder.name}/{stems[id(item)]}"),
        )
        for name in earlier.difference(files):
            (folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            with atomic(folder / name) as temporary:
                temporary.write_bytes(content)
        return folder

    def _files(self) -> tuple[dict[int, str], dict[str, bytes]]:
        """Each item's file name without a suffix, by its `id`; and every file's content."""
        stems, files, used = dict[int, str](), dict[str, bytes](), Counter[str]()
        for item in filter(None, (item for section in self.sections for item in section.items)):
            if isinstance(item, Table):
                # Excel takes a CSV for UTF-8 only if it has the mark.
                forms = {"csv": item.to_csv().encode("utf-8-sig"), "tex": item.to_latex().encode()}
                forms["md"] = item.to_markdown().encode()
            else:
                forms = {"pdf": item.pdf, "png": item.png}
            stem = "_".join(re.findall("[a-z0-9]+", item.name.lower()))[:80] or "item"
            used[kind := f"{stem}.{next(iter(forms))}"] += 1
            stems[id(item)] = stem = stem if used[kind] == 1 else f"{stem}__{used[kind]}"
            files |= {f"{stem}.{suffix}": content for suffix, content in forms.items()}
        return stems, files

    def render(self, template: str = "page.html", **context: object) -> str:
        """The HTML alone. Another `template` extends `page.html`, and is given the `context`."""
        import jinja2  # slow to import
        from markupsafe import Markup

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("widerperson.report", ""),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: printable(value) if type(value) is str else value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
        environment.tests["table"] = lambda item: isinstance(item, Table)
        return environment.get_template(template).render(
            {"page": self, "files": [], "path_of": None, "version": __version__} | context
        )


def check_destination(page: Path) -> set[str]:
    """Refuse a name that is not for a report. Returns the files of the report that has it."""
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: a report's name must end in .html.")
    if _folder(page).is_file():
        raise InputError(f"{_folder(page)}: is a file, and the report needs a folder of that name.")
    if not page.exists():
        return set()
    if page.is_file():
        with page.open("rb") as file:
            if listed := _MANIFEST.search(file.read(_MANIFEST_WITHIN_BYTES)):
                return {name for name in listed[1].decode().split() if not name.startswith(".")}
    raise InputError(f"{page}: already exists, and is not one of our reports. Choose another name.")


def remove_report(page: Path) -> None:
    """The page and the files that it lists, if there is one."""
    for name in check_destination(page):
        (_folder(page) / name).unlink(missing_ok=True)
    page.unlink(missing_ok=True)


def _folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_files")
