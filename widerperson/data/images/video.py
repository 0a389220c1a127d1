"""Reading and writing videos a frame at a time, through PyAV."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from widerperson.data import limits
from widerperson.data.images import Pixels
from widerperson.errors import InputError
from widerperson.extras import import_extra

log = logging.getLogger(__name__)

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv")
# Not playlists, whatever their suffix: one can name any other file, or an address.
_CONTAINERS = "mov,mp4,avi,matroska,webm,mpeg,mpegts,mpegvideo,asf,flv,h264,hevc,m4v"
_TICKS_PER_SECOND = 90_000
_USUAL_RATE = Fraction(25)


@dataclass(frozen=True, eq=False)
class Frame:
    rgb: Pixels  # upright, as a player shows it
    seconds: float | None  # at which it is shown


@dataclass(frozen=True)
class Video:
    path: Path
    rate: Fraction  # frames a second, on average
    length: int  # in frames, by the header; an estimate, and 0 if unknown
    pixel_aspect: Fraction | None = None  # a pixel's width over its height, if that is stated

    @classmethod
    def at(cls, path: Path) -> "Video":
        with _opened(path) as (container, stream):
            rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
            length = stream.frames or round((container.duration or 0) / 1e6 * rate)
            return cls(path, rate, length, stream.sample_aspect_ratio)

    def frames(self) -> Iterator[Frame]:
        with _opened(self.path) as (container, stream):
            count = packets = 0
            for packet in container.demux(stream):
                packets += bool(packet.size)
                for frame in packet.decode():
                    count += 1
                    rgb = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(np.ascontiguousarray(rgb), frame.time)
            if not count:
                raise InputError(f"{self.path}: has no frames.")
            if packets < 0.9 * self.length - 2:
                log.warning(
                    f"{self.path}: has {count:,} frames, and its header says about "
                    f"{self.length:,}. It may be cut short."
                )


def is_video_name(name: str) -> bool:
    return name.lower().endswith(VIDEO_SUFFIXES)


@contextmanager
def video_writer(
    path: Path, rate: Fraction, pixel_aspect: Fraction | None = None
) -> Iterator[Callable[[Frame], None]]:
    """Give a function that adds a frame to an MP4 file of H.264, which any browser plays."""
    av = import_extra("av", "video")
    with path.open("w+b") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, options=dict(crf="20", preset="veryfast"))
        stream.codec_context.time_base = tick = Fraction(1, _TICKS_PER_SECOND)
        if pixel_aspect:
            stream.codec_context.sample_aspect_ratio = pixel_aspect
        start, last = None, None

        def add(frame: Frame) -> None:
            nonlocal start, last
            height, width = frame.rgb.shape[:2]
            even = np.pad(frame.rgb, [(0, height % 2), (0, width % 2), (0, 0)], "edge")  # for H.264
            encoded = av.VideoFrame.from_ndarray(even, format="rgb24")
            if last is None:
                stream.width, stream.height, start = encoded.width, encoded.height, frame.seconds
            stated = round(((frame.seconds or 0) - (start or 0)) / tick)
            last = stated if last is None or stated > last else last + round(1 / rate / tick)
            encoded.pts, encoded.time_base = last, tick
            container.mux(stream.encode(encoded))

        yield add
        container.mux(stream.encode(None))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = import_extra("av", "video")
    try:
        with (
            path.open("rb") as file,
            av.open(file, options=dict(format_whitelist=_CONTAINERS)) as container,
        ):
            if not container.streams.video:
                raise InputError(f"{path}: has no video.")
            stream = container.streams.best("video")
            if stream.width * stream.height > limits.MAX_PIXELS:
                raise InputError(f"{path}: is past the limit of {limits.MAX_PIXELS:,} pixels.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror}).") from None
