"""One pass over the images before any detection: how much light each person has."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from rawlight import Sensor
from widerperson.data.boxes import Floats
from widerperson.data.raw.exposures import Capture, Captures
from widerperson.progress import track

T = TypeVar("T")
R = TypeVar("R")
_READ_AHEAD = 4  # a full frame is 100 MB in floats


@dataclass(frozen=True)
class Lighting:
    """Of one whole image."""

    electrons: float
    saturated_share: float
    checksum: int
    capture: Capture  # less its mosaic

    @property
    def sensor(self) -> Sensor:
        return self.capture.sensor


@dataclass(frozen=True, eq=False)
class Survey:
    images: dict[int, Lighting]  # by position in the truth
    electrons: Floats  # by row of the truth; NaN for all but the people inside those images
    saturated_share: Floats

    @classmethod
    def of(cls, captures: Captures, images: Iterable[int]) -> "Survey":
        """It reads every one of `images`, so a bad file is found before the long part starts."""
        boxes, listed = captures.truth.boxes_xyxy, sorted(set(map(int, images)))
        electrons, saturated = np.full((2, len(boxes)), np.nan)

        def measure(at: int) -> Lighting:
            capture, rows = captures[at], captures.people(at)
            whole = [[0, 0, *capture.frame.mosaic_dn.shape[::-1]]]
            areas = np.vstack([whole, boxes[rows]])
            light, shares = capture.electrons(areas), capture.saturated(areas)
            electrons[rows], saturated[rows] = light[1:], shares[1:]
            frame = replace(capture.frame, mosaic_dn=None)
            return Lighting(
                float(light[0]), float(shares[0]), capture.checksum(), replace(capture, frame=frame)
            )

        measured = track(ahead(measure, listed), "Measuring light", len(listed))
        return cls(dict(zip(listed, measured, strict=True)), electrons, saturated)


def ahead(work: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """`map`, on threads that stay a few items ahead. `Executor.map` would hold every result."""
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(_READ_AHEAD) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > _READ_AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
