"""Reading and writing videos a frame at a time, by FFmpeg through PyAV."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widerperson.data import limits, names
from widerperson.data.images import Levels, Pixels, check_levels
from widerperson.data.images.in_memory import as_rgb
from widerperson.errors import InputError, SetupError
from widerperson.extras import import_extra

log = logging.getLogger(__name__)
logging.getLogger("libav").addHandler(logging.NullHandler())  # FFmpeg has lines for each fault

_USUAL_SUFFIXES = (
    "mp4",
    "m4v",
    "mov",
    "avi",
    "mkv",
    "webm",
    "mpg",
    "mpeg",
    "mts",
    "wmv",
    "mjpeg",
    "mjpg",
)
# Not playlists, whatever their suffix: one can name any other file, or an address.
_CONTAINERS = (
    "mov,avi,matroska,mpeg,mpegts,asf,flv,ogg,mxf,nut,rm,wtv,dv,dhav,ivf,gif,yuv4mpegpipe,"
    "mpegvideo,m4v,h263,h264,hevc,vvc,obu,mjpeg,mpjpeg,jpeg_pipe"
)
_TICKS_PER_SECOND = 90_000
_USUAL_RATE = Fraction(25)
_SLACK_S = 0.5


@dataclass(frozen=True, eq=False)
class Frame:
    rgb: Pixels
    seconds: float | None  # at which it is shown


@dataclass(frozen=True)
class Video:
    path: Path
    rate: Fraction  # frames a second, on average
    length: int  # in frames, by the header; an estimate, and 0 if unknown

    @classmethod
    def at(cls, path: Path) -> "Video":
        with _opened(path) as (container, stream):
            # A bare stream has no duration, and its average is only FFmpeg's default.
            average = container.duration and stream.average_rate
            rate = average or stream.guessed_rate or _USUAL_RATE
            return cls(path, rate, stream.frames or round((container.duration or 0) / 1e6 * rate))

    def frames(self, levels: Levels | None = None) -> Iterator[Frame]:
        """As a player shows them: turned, mirrored, with square pixels, and all of one size.

        Past damage it goes on, with a warning. `levels` are for frames of 16 bits.
        """
        av = import_extra("av", "video")
        errors_before, count, faults = av.logging.get_last_error()[0], 0, set[str]()
        with _opened(self.path) as (container, stream):
            for count, frame in enumerate(_decoded(container, stream, faults.add), 1):
                if count == 1:
                    screen = _Screen(stream, frame)
                    check_levels([screen.show(frame)], levels, name=self.path)
                yield Frame(as_rgb(screen.show(frame), levels), frame.time)
            if not count:
                raise InputError(f"{self.path}: has no frames.")
            if _ends_early(container, stream, frame):
                faults.add("it ends before its header says")
        if faults or av.logging.get_last_error()[0] > errors_before:
            stated = f" of about {self.length:,}" if self.length > count else ""
            log.warning(
                f"{self.path}: is damaged or cut short, so frames may be lost. {count:,}{stated} "
                "could be read, and only those are numbered."
            )


def is_video(path: Path) -> bool:
    """Whether FFmpeg finds moving pictures. A usual suffix is believed, so that damage is named."""
    if path.suffix[1:].lower() in _USUAL_SUFFIXES:
        return True
    if not names.is_image_name(path.name):
        with suppress(InputError, SetupError, OSError), _opened(path) as (container, stream):
            return stream.frames != 1 and container.format.name != "jpeg_pipe"
    return False


@contextmanager
def video_writer(path: Path, rate: Fraction) -> Iterator[Callable[[Frame], None]]:
    """Give a function that adds a frame to an MP4 file of H.264, which any browser plays."""
    av = import_extra("av", "video")
    with path.open("w+b") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate, options=dict(crf="20", preset="veryfast"))
        stream.codec_context.time_base = tick = Fraction(1, _TICKS_PER_SECOND)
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


class _Screen:
    """It has the first frame's size and way up. A frame of another shape is fitted into it."""

    def __init__(self, stream: Any, first: Any) -> None:
        self._codec, self._graphs = stream.codec_context, dict[tuple[Any, ...], Any]()
        # The container's word on the shape of a pixel overrules the codec's, which may change.
        self._stretch = (stream.sample_aspect_ratio or 1) / (self._codec.sample_aspect_ratio or 1)
        self._size_wh = self._square_wh(first)
        matrix = first.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
        is_transposed = abs(b) > abs(a)
        across, down = (c, b) if is_transposed else (a, d)
        wanted = dict(transpose=is_transposed, hflip=across < 0, vflip=down < 0)
        self._turns = [(name, None) for name in wanted if wanted[name]]
        deep_format = "gray16le" if len(first.format.components) == 1 else "rgb48le"
        self._format = deep_format if first.format.components[0].bits == 16 else "rgb24"

    def show(self, frame: Any) -> NDArray[Any]:
        kind = (frame.width, frame.height, frame.format.name, self._square_wh(frame))
        if kind not in self._graphs:
            self._graphs = {kind: self._graph(frame)}
        self._graphs[kind].push(frame)
        return self._graphs[kind].pull().to_ndarray()

    def _square_wh(self, frame: Any) -> tuple[int, int]:
        width = frame.width * self._stretch * (self._codec.sample_aspect_ratio or 1)
        if width * frame.height > limits.MAX_PIXELS:
            raise InputError(f"A frame is past the limit of {limits.MAX_PIXELS:,} pixels.")
        return max(1, round(width)), frame.height

    def _graph(self, frame: Any) -> Any:
        own_wh = np.array(self._square_wh(frame))
        fitted_wh = np.rint(own_wh * min(self._size_wh / own_wh)).clip(min=1)
        steps = [
            ("scale", "{:.0f}:{:.0f}".format(*fitted_wh)),
            ("format", self._format),
            ("pad", "{}:{}:-1:-1".format(*self._size_wh)),
            *self._turns,
            ("format", self._format),
            ("buffersink", None),
        ]
        graph = import_extra("av", "video").filter.Graph()
        source = graph.add_buffer(frame, time_base=Fraction(1, _TICKS_PER_SECOND))
        graph.link_nodes(source, *(graph.add(*step) for step in steps)).configure()
        return graph


def _decoded(container: Any, stream: Any, on_fault: Callable[[str], None]) -> Iterator[Any]:
    """Every frame that FFmpeg can give."""
    ffmpeg_error = import_extra("av", "video").FFmpegError
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                on_fault("a packet is marked as corrupt")
            try:
                yield from packet.decode()
            except ffmpeg_error as error:
                on_fault(error.strerror)
    except ffmpeg_error as error:
        on_fault(error.strerror)
        yield from stream.decode(None)  # those that the decoder still holds


def _ends_early(container: Any, stream: Any, last: Any) -> bool:
    """For the formats that can be cut between two packets with no other sign."""
    tick_s, kind = stream.time_base, container.format.name.partition(",")[0]
    stated_s = dict(
        avi=stream.frames * tick_s,
        flv=(container.duration or 0) / 1e6,
        mov=(stream.duration or 0) * tick_s,
    )
    return stated_s.get(kind, 0) > (last.time or 0) + last.duration * tick_s + _SLACK_S


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    av = import_extra("av", "video")
    level, options = av.logging.get_level(), dict(format_whitelist=_CONTAINERS)
    # Before PyAV 19, a title that is not UTF-8 is an error.
    lenient = dict(metadata_errors="ignore") if int(av.__version__.split(".")[0]) < 19 else {}
    av.logging.set_level(av.logging.ERROR)  # of some damage, its log is the only sign
    try:
        with (
            path.open("rb") as file,
            av.open(file, options=options, **lenient) as container,
        ):
            stream = container.streams.best("video")
            if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
                raise InputError(f"{path}: has no video.")
            if stream.codec_context is None:
                raise InputError(f"{path}: FFmpeg has no decoder for its video.")
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be read as a video ({error.strerror}).") from None
    finally:
        av.logging.set_level(level)
