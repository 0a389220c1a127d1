"""A report: one HTML page that needs no other file, and its figures and tables as files."""

import base64
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.cells import cell_len

from rawlight.progress import printable
from widerperson.errors import InputError
from widerperson.files import StrPath, write_text
from widerperson.outputs import Outputs
from widerperson.report.table import Table
from widerperson.version import __version__

# This marks a page as ours, and says which files are its own if their folder has no record.
_MANIFEST = re.compile(rb'<meta name="widerperson-files" content="([\w. ]*)">')
_MANIFEST_WITHIN_BYTES = 2**16
_LONG_WORD, _SHORT_TEXT = 16, 10  # in characters, of which a Chinese one counts as two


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
    terms: Mapping[str, str] = field(default_factory=dict)  # a line on each, before the items


@dataclass(frozen=True)
class Page:
    title: str
    facts: Mapping[str, str]
    notes: Sequence[str]  # what is left out, or may mislead
    sections: Sequence[Section]
    answer: Sequence[str] = ()  # paragraphs that open the page, the first in larger type

    def save(self, path: StrPath) -> Path:
        """Write `NAME.html`, and the files in `NAME_files/`, which is returned.

        An earlier report of that name is replaced, and nothing else is.
        """
        page = Path(path).expanduser()
        check_destination(page)
        folder, outputs = _folder(page), _outputs(page)
        stems, files = self._files()
        outputs.check(folder / name for name in files)
        outputs.remove([path for path in outputs.own() if path.name not in files])
        for name, content in files.items():
            with outputs.writing(folder / name) as temporary:
                temporary.write_bytes(content)
        write_text(
            page,
            self.render(files=list(files), path_of=lambda item: f"{folder.name}/{stems[id(item)]}"),
        )
        return folder

    def _files(self) -> tuple[dict[int, str], dict[str, bytes]]:
        """Each item's file name without a suffix, by its `id`; and every file's content."""
        stems, files, used = dict[int, str](), dict[str, bytes](), Counter[str]()
        for item in filter(None, (item for section in self.sections for item in section.items)):
            if isinstance(item, Table):
                texts = dict(csv=item.to_csv(), tex=item.to_latex(), md=item.to_markdown())
                forms = {suffix: text.encode() for suffix, text in texts.items()}
            else:
                forms = {"pdf": item.pdf, "png": item.png}
            stem = "_".join(re.findall("[a-z0-9]+", item.name.lower()))[:80] or "item"
            used[kind := f"{stem}.{next(iter(forms))}"] += 1
            stems[id(item)] = stem = stem if used[kind] == 1 else f"{stem}__{used[kind]}"
            files |= {f"{stem}.{suffix}": content for suffix, content in forms.items()}
        return stems, files

    def render(self, template: str = "report/page.html", **context: object) -> str:
        """The HTML alone. Another `template` extends this one, and is given the `context`."""
        import jinja2  # slow to import
        from markupsafe import Markup

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("widerperson", ""),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            finalize=lambda value: printable(value) if type(value) is str else value,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
        environment.filters["breaking"] = _breaking
        environment.tests["wide"] = _is_wide
        environment.tests["table"] = lambda item: isinstance(item, Table)
        return environment.get_template(template).render(
            {"page": self, "files": [], "path_of": None, "version": __version__} | context
        )


def _breaking(text: str) -> str:
    """A cell's CSS class. A `long` one may break within a word, and a `short` one never breaks."""
    if any(cell_len(word) > _LONG_WORD for word in text.split()):
        return "long"
    return "short" if cell_len(text) <= _SHORT_TEXT else ""


def _is_wide(table: Table) -> bool:
    """Whether it needs the page's whole width."""
    texts = (text for cells in [table.headings(), *table.spelled()] for text in cells)
    return len(table.columns) > 4 or "long" in map(_breaking, texts)


def check_destination(page: Path) -> None:
    """Refuse a name that is not for a report."""
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: a report's name must end in .html.")
    if _folder(page).is_file():
        raise InputError(f"{_folder(page)}: is a file, and the report needs a folder of that name.")
    if page.exists() and _listed_files(page) is None:
        raise InputError(
            f"{page}: already exists, and is not one of our reports. Choose another name."
        )


def remove_report(page: Path) -> None:
    """The page, if there is one, and those of its files that the user has not changed."""
    check_destination(page)
    _outputs(page).clear()
    page.unlink(missing_ok=True)


def _outputs(page: Path) -> Outputs:
    def listed() -> list[Path]:
        paths = (_folder(page) / name for name in _listed_files(page) or ())
        return [path for path in paths if path.is_file()]

    return Outputs(_folder(page), "report", listed)


def _listed_files(page: Path) -> list[str] | None:
    """None if it is not one of our pages."""
    if not page.is_file():
        return None
    with page.open("rb") as file:
        listed = _MANIFEST.search(file.read(_MANIFEST_WITHIN_BYTES))
    return [name for name in listed[1].decode().split() if name[0] != "."] if listed else None


def _folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}_files")
