"""Finding and reading a plan's datasets, each once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from widerperson.data import Annotations
from widerperson.data.searching import is_one_split
from widerperson.errors import InputError
from widerperson.evaluation import Protocol
from widerperson.evaluation.groups import image_groups
from widerperson.evaluation.protocols import choose_protocol
from widerperson.experiments.benchmarks import BENCHMARKS
from widerperson.experiments.plans import fingerprints
from widerperson.experiments.plans.plan import Data, Plan, blamed_on_line
from widerperson.files import StrPath
from widerperson.plugin.datasets.split import Split, split_of
from widerperson.plugin.runner.copies import copies_to_leave_out
from widerperson.plugin.runner.processes import from_main
from widerperson.shipped import PLAN_DIR


@dataclass(frozen=True, eq=False)
class Column:
    """A split that a plan tests on. Every row is scored on the same images, by the same rules."""

    title: str
    data: Data
    root: str
    split: Split
    rules: Protocol
    fingerprint: str

    @property
    def truth(self) -> Annotations:
        return self.split.truth

    def is_val_of(self, root: str) -> bool:
        return (
            self.data.split in (None, "val") and Path(self.root).resolve() == Path(root).resolve()
        )

    def require_people(self, learnt: str | None) -> None:
        """Refuse to score one category where the data also has another, which a model learnt."""
        names = {name.lower(): number for number, name in self.truth.class_names.items()}
        number = names.get((learnt or "").lower(), self.truth.person_class)
        if number != self.truth.person_class and not self.data.person_category:
            raise InputError(
                f"This model learns {learnt!r}, and in {self.title} another category is taken for "
                "people. Say which to score, with --person-category or a dataset's person_category."
            )


class Datasets:
    """`roots` gives a folder for any of the names that plans use."""

    def __init__(self, roots: Mapping[str, StrPath]) -> None:
        self._roots = {name.lower(): str(folder) for name, folder in roots.items()}
        self.missing: dict[tuple[str, str], str] = {}  # why, by dataset and split
        self._fingerprint, self._copies = cache(fingerprints.of_data), cache(_copies)

    def settings(self, plan: Plan, data: Data) -> dict[str, Any]:
        """Those of a `PedestrianDataset` that say where it is."""
        name = data.data_root
        root = self._roots.get(name.lower()) or beside(plan, name)
        if name.lower() not in self._roots and plan.file and plan.file.parent == PLAN_DIR:
            root = str(Path("data", BENCHMARKS[name].title if name in BENCHMARKS else name))
        trained = {each.data_root for row in plan.rows if not row.model for each in row.train}
        is_divided = (name in trained or not trained) and plan.hold_out and is_one_split(root)
        return dict(
            data_root=root,
            images=data.images and beside(plan, data.images),
            person_category=data.person_category,
            hold_out=plan.hold_out if is_divided else None,
        )

    def read(self, dataset: Mapping[str, Any], data: Data) -> tuple[Split, str] | None:
        """A split and its fingerprint; or None, and `missing` says why."""
        try:
            if not (split := split_of(dataset)).truth.labelled:
                raise InputError(f"{split.truth.source}: this split has no annotations.")
            return split, from_main(lambda: self._fingerprint(split))
        except InputError as error:
            is_named = data.place and not Path(dataset["data_root"]).exists()
            advice = f" Give its folder with --data-root {data.data_root}=DIR." if is_named else ""
            why = f"{data.place}: {error}{advice}".removeprefix(": ")
            self.missing[data.data_root, dataset.get("split") or "val"] = why
            return None

    def column(self, plan: Plan, title: str, protocol: str | None) -> Column | None:
        data = plan.test[title]
        if data.benchmark and data.benchmark not in BENCHMARKS:
            raise InputError(f"{data.place}: `benchmark` is one of {', '.join(BENCHMARKS)}.")
        dataset = self.settings(plan, data)
        usual = BENCHMARKS[data.benchmark].scored_split if data.benchmark else None
        dataset["split"] = data.split or ("val" if dataset["hold_out"] else usual)
        if not (found := self.read(dataset, data)):
            return None
        with blamed_on_line(data.place):
            rules = choose_protocol(data.protocol or protocol, found[0].truth)
            require_subsets(data.subsets, rules, title)
            if data.by:
                image_groups(found[0].truth, data.by)
        return Column(title, data, dataset["data_root"], found[0], rules, found[1])

    def copies(self, training: Split, columns: Sequence[Column]) -> list[str]:
        """The ids of the training images that are copies of test images."""
        return sorted({each for column in columns for each in self._copies(training, column.split)})


def require_subsets(names: Sequence[str], rules: Protocol, title: str) -> None:
    known = [subset.name for subset in rules.subsets]
    if unknown := [name for name in names if name not in known]:
        raise InputError(
            f"{title} is scored by the {rules.name} protocol, which has no {unknown[0]}. It has "
            f"{', '.join(known)}. A plan's dataset can name another `protocol`, and so can "
            "--cfg-options test_evaluator.protocol=NAME."
        )


def beside(plan: Plan, name: str) -> str:
    """A path is from the plan's folder, or if nothing is there, from the current one."""
    path = plan.file.parent / Path(name).expanduser() if plan.file else None
    return str(path) if path and path.exists() else name


def _copies(training: Split, scored: Split) -> list[str]:
    if (copies := from_main(lambda: copies_to_leave_out(training, [scored]))) is None:
        raise InputError(f"{training.truth.source}: has only copies of the test images.")
    return copies
