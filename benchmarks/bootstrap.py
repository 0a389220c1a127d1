"""Time `compare` with 1,000 resamples.

Usage: python benchmarks/bootstrap.py TRUTH DETECTIONS DETECTIONS ...
"""

import logging
import statistics
import subprocess
import sys
from collections.abc import Callable
from timeit import repeat

from widerperson import Comparison, compare

RESAMPLES, REPEATS = 1000, 5


def report(label: str, work: Callable[[], object]) -> None:
    seconds = repeat(work, number=1, repeat=REPEATS)
    print(f"{label:<28}{statistics.median(seconds):6.2f} s, at worst {max(seconds):.2f}")


def main(truth: str, *detections: str) -> None:
    logging.disable(logging.WARNING)
    results = compare(truth, detections).results
    command = [sys.executable, "-m", "widerperson", "compare", truth, *detections]
    command += ["--resamples", str(RESAMPLES)]
    print(f"{len(detections)} detectors, {RESAMPLES:,} resamples, median of {REPEATS} runs")
    report("resampling alone", lambda: Comparison.of(results, RESAMPLES))
    report("with reading and matching", lambda: compare(truth, detections, resamples=RESAMPLES))
    report("the whole command", lambda: subprocess.run(command, check=True, capture_output=True))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
