"""A report: one HTML page that needs no other file, and its figures and tables as files."""

import base64
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.cells import cell_len

from rawlight.progress import printable
from widerperson.errors import InputError
from widerperson.files import StrPath, unused_name
from widerperson.outputs import Outputs
from widerperson.report.table import Table
from widerperson.version import __version__

log = logging.getLogger(__name__)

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
        outputs = _ReportFiles(page)
        folder = outputs.folder
        contents = {page: self.render(folder=folder.name).encode()}
        contents |= {folder / name: content for name, content in self._files()}
        outputs.set_earlier_page_aside()
        outputs.check(contents)
        for file, content in contents.items():
            outputs.write_bytes(file, content)
        outputs.keep_only(contents)
        return folder

    def _files(self) -> Iterator[tuple[str, bytes]]:
        """The name and the content of each form of each item."""
        used = Counter[str]()
        for item in filter(None, (item for section in self.sections for item in section.items)):
            stem = "_".join(re.findall("[a-z0-9]+", item.name.lower()))[:80] or "item"
            for suffix, content in _forms(item).items():
                used[name := f"{stem}.{suffix}"] += 1
                yield name if used[name] == 1 else f"{stem}__{used[name]}.{suffix}", content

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
            {"page": self, "folder": None, "version": __version__} | context
        )


def _forms(item: Table | Figure) -> dict[str, bytes]:
    if isinstance(item, Figure):
        return dict(pdf=item.pdf, png=item.png)
    texts = dict(csv=item.to_csv(), tex=item.to_latex(), md=item.to_markdown())
    return {suffix: text.encode() for suffix, text in texts.items()}


def _breaking(text: str) -> str:
    """A cell's CSS class. A `long` one may break within a word, and a `short` one never breaks."""
    if any(cell_len(word) > _LONG_WORD for word in text.split()):
        return "long"
    return "short" if cell_len(text) <= _SHORT_TEXT else ""


def _is_wide(table: Table) -> bool:
    """Whether it needs the page's whole width."""
    texts = (text for cells in [table.headings(), *table.spelled()] for text in cells)
    return len(table.columns) > 4 or "long" in map(_breaking, texts)


class _ReportFiles(Outputs):
    """The record is in `NAME_files/`, and has the page too. The two can be renamed together."""

    _PAGE = "page.html"  # its name in the record

    def __init__(self, page: Path) -> None:
        super().__init__(page.with_name(f"{page.stem}_files"), "report")
        self._page = page
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{page}: a report's name must end in .html.")
        if self.folder.is_file():
            raise InputError(f"{self.folder}: is a file, and the report needs that for a folder.")

    @property
    def has_earlier_page(self) -> bool:
        """Earlier releases recorded only the files, so their page may or may not be unchanged."""
        return bool(self._checksums) and self._PAGE not in self._checksums and self._page.is_file()

    def set_earlier_page_aside(self) -> None:
        if self.has_earlier_page:
            kept = self._page.rename(unused_name(self.folder / f"earlier_{self._page.name}"))
            log.info("The earlier %s is kept as %s.", self._page, kept)

    def _name(self, path: Path) -> str:
        return self._PAGE if path == self._page else super()._name(path)

    def _path(self, name: str) -> Path:
        return self._page if name == self._PAGE else super()._path(name)


def check_destination(page: Path) -> None:
    """Refuse a name that is not for a report, or that a file of the user's has."""
    if not (outputs := _ReportFiles(page)).has_earlier_page:
        outputs.check([page])


def remove_report(page: Path) -> None:
    """Those of its files that the user has not changed."""
    (outputs := _ReportFiles(page)).set_earlier_page_aside()
    outputs.clear()
