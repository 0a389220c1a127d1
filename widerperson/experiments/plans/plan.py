"""What a plan says. docs/experiments.md describes each setting."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from widerperson.data.names import numbered
from widerperson.data.searching import find_splits, is_one_split
from widerperson.data.splits import dataset_name
from widerperson.errors import InputError, WiderPersonError
from widerperson.experiments.models import is_checkpoint, short_name
from widerperson.files import StrPath

FPS = "FPS"  # the one published figure that is not a subset's MR
MAX_SEEDS = 100


class Data(Struct, frozen=True):
    """A dataset to train or to test on."""

    data_root: str  # a folder, or a name that --data-root gives one for
    split: str | None = None
    images: str | None = None
    person_category: str | None = None
    weight: Annotated[float, Meta(gt=0)] = 1
    boxes: Literal["whole", "visible"] | None = None
    protocol: str | None = None
    subsets: tuple[str, ...] = ()
    by: str | None = None
    input_size: int | tuple[int, int] | None = None
    benchmark: str | None = None  # whose split and input size to use, whatever the format
    place: str = ""  # the file and the line, for messages


class Row(Struct, frozen=True):
    """A config, which is trained for each seed, or a model, which is only tested."""

    label: str
    config: str | None = None
    model: str | None = None
    options: Mapping[str, Any] = {}
    train: tuple[Data, ...] = ()  # by default the config's own data
    test: tuple[str, ...] = ()  # titles of the plan's datasets; by default all
    starts_from: str | None = None  # the label of the row whose weights are fine-tuned
    paper: Mapping[str, float | None] = {}  # by subset; None where the paper prints no number
    place: str = ""


class Plan(Struct, frozen=True):
    name: str  # of its files
    rows: tuple[Row, ...]
    test: Mapping[str, Data]  # by title
    title: str = "Miss rate"
    note: str = ""
    seeds: Annotated[int, Meta(ge=1, le=MAX_SEEDS)] = 1
    options: Mapping[str, Any] = {}
    hold_out: Annotated[float, Meta(gt=0, lt=1)] | None = None
    config: str | None = None  # of the rows that name none
    base: str | None = None  # takes its place, with each row's differences from it
    file: Path | None = None

    @property
    def is_a_papers(self) -> bool:
        return any(row.paper for row in self.rows)

    @property
    def datasets(self) -> list[Data]:
        return [*(data for row in self.rows for data in row.train), *self.test.values()]

    def with_all_datasets(self, **settings: Any) -> "Plan":
        change = partial(replace, **settings)
        rows = tuple(replace(row, train=tuple(map(change, row.train))) for row in self.rows)
        return replace(self, rows=rows, test={k: change(data) for k, data in self.test.items()})


def config_or_model(name: str) -> dict[str, str]:
    """A row's setting for a name that may be either.

    >>> config_or_model("custom/crowd_small"), config_or_model("run/final.pth")
    ({'config': 'custom/crowd_small'}, {'model': 'run/final.pth'})
    """
    is_config = is_checkpoint(name) and Path(name).suffix in ("", ".py")
    return {"config" if is_config else "model": name}


def titled(datasets: Sequence[Data]) -> dict[str, Data]:
    titles = numbered([dataset_name(each.data_root) for each in datasets])
    return dict(zip(titles, datasets, strict=True))


def plan_of(
    names: Sequence[StrPath],
    test: Mapping[str, Data],
    train: Sequence[Data] = (),
    labels: Sequence[str] = (),
    hold_out: float | None = None,
) -> Plan:
    """For configs and models that are given with no plan.

    By default a config is trained on each dataset of `test` that has a training split beside it.
    """
    if not test:
        raise InputError("Give each dataset to test on with --data-root, or give a plan.")
    labels = labels or numbered(list(map(short_name, names)))
    if not len(names) == len(labels) == len(set(labels)):
        raise InputError(f"Give --name once for each of the {len(names)} rows, all different.")
    own = tuple(train or (d for d in test.values() if _can_train_on(d.data_root, hold_out)))
    rows = (
        Row(label, **config_or_model(str(name)), train=own)  # type: ignore[arg-type]
        for label, name in zip(labels, names, strict=True)
    )
    return Plan("benchmark", tuple(rows), test)


def _can_train_on(root: str, hold_out: float | None) -> bool:
    return bool(hold_out) if is_one_split(root) else "train" in find_splits(root)


@contextmanager
def blamed_on_line(place: str) -> Iterator[None]:
    try:
        yield
    except WiderPersonError as error:
        if not place:
            raise
        raise type(error)(f"{place}: {error}") from error
