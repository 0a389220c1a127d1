"""What an earlier manifest settled. Its photos may be annotated, trained on or released by now."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from widerperson.curation.photos import grouping
from widerperson.curation.photos.manifest import (
    DUPLICATE,
    KEPT,
    SPARSE,
    SPLITS,
    UNREADABLE,
    Entry,
    Manifest,
)
from widerperson.data import names


class History:
    """An earlier manifest's entries, matched with the files of today under whatever name.

    Attributes:
        before: by a position in `entries`, what that photo was. `edited` is set on each whose
            status is not the one that `curate` gave it.
        gone: those that no file is now, and that had a split or an edit. They may come back.
    """

    def __init__(self, earlier: Manifest, entries: Sequence[Entry], max_distance: int) -> None:
        self._max_distance = max_distance
        self.before: dict[int, Entry] = {}
        left = [*_with_edits_marked(earlier), *earlier.gone]
        for key in (
            lambda e: (_path(e), e.phash),
            lambda e: e.phash and (_name(e), e.phash),
            lambda e: e.phash,
            _path,
            _name,
        ):
            left = self._pair(left, entries, key)
        self.gone = [
            replace(entry, group=None, distance=None)
            for entry in left
            if entry.split or entry.edited
        ]

    def standing(self, at: int) -> tuple[bool, int, bool]:
        """Of a group of copies, the highest is kept.

        If two were kept in different splits, the one that a model may have learnt stays.
        """
        if not (entry := self.before.get(at)):
            return False, 0, False
        rank = -SPLITS.index(entry.split) if entry.status == KEPT else 0
        return entry.status == KEPT, rank, entry.status != DUPLICATE or bool(entry.edited)

    def splits(self, entries: Sequence[Entry], hashes: Mapping[int, bytes]) -> dict[int, str]:
        """By position, the split that a photo had, or else the one that a copy of it had."""
        own = {at: entry.split for at, entry in self.before.items() if entry.split}
        unreadable = [entry for at, entry in self.before.items() if at not in hashes]
        positions, gone = list(hashes), [e for e in self.gone + unreadable if e.phash and e.split]
        # Those come first, since of two hashes only the later one is turned.
        pool = [*(bytes.fromhex(entry.phash or "") for entry in gone), *hashes.values()]
        groups = grouping.groups_of(pool, self._max_distance) if own or gone else []
        had = [*(entry.split for entry in gone), *map(own.get, positions)]
        inherited: dict[int, str] = {}
        for group in groups:
            if known := list(filter(None, (had[at] for at in group))):
                split = min(known, key=SPLITS.index)
                inherited |= {positions[at - len(gone)]: split for at in group if at >= len(gone)}
        # A photo that was cropped or retouched in place has only its name left.
        by_path = {_path(entry): entry.split for entry in self.gone if entry.split}
        named = {at: by_path[_path(e)] for at, e in enumerate(entries) if _path(e) in by_path}
        return named | inherited | own

    def _pair(
        self, earlier: Sequence[Entry], entries: Sequence[Entry], key: Callable[[Entry], Hashable]
    ) -> list[Entry]:
        """Match by `key` what is not matched yet. Returns the earlier entries that are left."""
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, entry in enumerate(entries):
            if at not in self.before and key(entry):
                waiting[key(entry)].append(at)
        left = []
        for old in earlier:
            queue = waiting[key(old)]
            found = next((at for at in queue if self._may_be_same(old, entries[at])), None)
            if found is None:
                left.append(old)
            else:
                self.before[found] = old
                queue.remove(found)
        return left

    def _may_be_same(self, old: Entry, new: Entry) -> bool:
        """The first manifests have no hashes, and an unreadable file has no size either."""
        if old.phash and old.phash == new.phash:  # most are, and this is quick
            return True
        if old.phash and new.phash:
            bits = grouping.distance(bytes.fromhex(old.phash), bytes.fromhex(new.phash))
            return bits <= self._max_distance
        return _path(old) == _path(new) or (old.width, old.height) == (new.width, new.height)


def _with_edits_marked(manifest: Manifest) -> list[Entry]:
    """Each duplicate also gets its group's split, which it takes if it is ever kept."""
    best: dict[int | None, Entry] = {}
    # An exact copy has a distance of 0 too. Unlike the best, it has no count, nor a split unless
    # by an edit.
    for entry in sorted(
        manifest.entries, key=lambda e: (not e.split and e.people is None, bool(e.edited))
    ):
        if entry.group is not None and not entry.distance:
            best.setdefault(entry.group, entry)
    marked = []
    for entry in manifest.entries:
        leader = best.get(entry.group, entry)
        if entry.reason:
            given = UNREADABLE
        elif leader is not entry or entry.distance:
            given = DUPLICATE
        else:
            given = SPARSE if is_sparse(entry.people, manifest.settings) else KEPT
        edited = entry.edited or entry.status != given or None
        marked.append(replace(entry, edited=edited, split=entry.split or leader.split))
    return marked


def is_sparse(people: int | None, settings: Mapping[str, float]) -> bool:
    """A photo whose people were never counted is not."""
    return people is not None and people < settings.get("min_people", 0)


def _path(entry: Entry) -> str:
    return names.composed(entry.file)


def _name(entry: Entry) -> str:
    return PurePosixPath(_path(entry)).name
