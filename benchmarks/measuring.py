"""Running a contender in a process of its own, and the rows that come of it."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

ROOT = Path(__file__).parents[1]
# A child's peak memory starts from its parent's, so a small process stands between.
_WATCH = """
import json, os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, text=True)
out = child.stdout.read()
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, out]))
sys.exit(bool(status))
"""


@dataclass(frozen=True)
class Settings:
    data: Path  # WiderPerson's folder
    scratch: Path
    repeats: int
    tiny: bool  # everything shrunk, only to show that it runs
    photos: Path | None = None  # a COCO folder with a val.json, to test on
    checkpoint: Path | None = None  # of the small Faster R-CNN, to test with


@dataclass(frozen=True)
class Row:
    """Two costs in one unit. With no peer, `theirs` is the limit."""

    work: str
    against: str
    unit: str
    target: float
    ours: float | None = None
    theirs: float | None = None
    is_ceiling: bool = False  # the target bounds ours / theirs from above, not theirs / ours below

    @property
    def ratio(self) -> float | None:
        if self.ours is None or self.theirs is None:
            return None
        return self.ours / self.theirs if self.is_ceiling else self.theirs / self.ours

    @property
    def verdict(self) -> str:
        if self.ratio is None:
            return "not measured"
        is_met = self.ratio <= self.target if self.is_ceiling else self.ratio >= self.target
        return "met" if is_met else "missed"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    out: str

    @property
    def reported(self) -> Any:
        """The JSON on the last line that it printed."""
        return json.loads(self.out.splitlines()[-1])


def python(*arguments: object) -> Cost:
    command = [sys.executable, "-c", _WATCH, sys.executable, *map(str, arguments)]
    # An installed package has its bytecode, so a checkout is let keep its own.
    settings = {key: v for key, v in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, cwd=ROOT, env=settings
    )
    if done.returncode:
        sys.exit(f"python {' '.join(map(str, arguments))} failed:\n{done.stderr[-3000:]}")
    return Cost(*json.loads(done.stdout))


def in_turns(commands: Sequence[Sequence[object]], repeats: int) -> list[list[Cost]]:
    """Each command's runs. They alternate, so that a machine's drift falls on all alike."""
    turns = [[python(*command) for command in commands] for _ in range(repeats)]
    return [list(runs) for runs in zip(*turns, strict=True)]


def middle(runs: Sequence[Cost], figure: Callable[[Cost], float] = lambda c: c.seconds) -> float:
    return median(map(figure, runs))
