"""Which of a split's images are frames of one video.

Photos are numbered too, so a number in the name is not enough. The name must also speak of video,
or images of one size go up in even steps, or people stand where they stood in the image before.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from widerperson.data import agreement
from widerperson.data.annotations import Annotations, Role
from widerperson.data.boxes import Floats
from widerperson.data.formats.caltech.layout import parse_frame
from widerperson.data.names import in_order

Frames = list[int]  # positions in the split, in the order of time
_NUMBER = re.compile(r"(\d+)")
_EXPORT_HASH = re.compile(r"\.rf\.[0-9a-f]+")  # which Roboflow adds to every name
_VIDEO_WORD = re.compile(
    r"(?<![a-z])(frames?|seq(uence)?s?|vid(eo)?s?|clips?|mp4|mot(?=\d)|img1(?=/))(?![a-z])", re.I
)
_PAIRS, _PEOPLE = 200, 300  # the most pairs of frames that are compared, and people in each
_MIN_EVEN_FRAMES = 8


def find_sequences(truth: Annotations) -> list[Frames]:
    """The videos, each of two frames or more. An image that is in none is a photo."""
    stated: dict[object, Frames] = defaultdict(list)
    alike: dict[tuple[str, ...], dict[int, list[int]]] = defaultdict(dict)
    for at, image in sorted(enumerate(truth.images), key=lambda each: in_order(each[1].file_name)):
        if frame := parse_frame(image.file_name):
            stated[frame[0]].append(at)
        elif image.video is not None:
            stated[image.video].append(at)
        elif image.origin is None:  # the slices of a frame are numbered too
            parts = _NUMBER.split(_EXPORT_HASH.sub("", str(image.path)))
            alike[tuple(parts[::2])][at] = list(map(int, parts[1::2]))
    people, found = _people(truth), list(stated.values())
    for numbers in alike.values():
        if len(numbers) > 1:
            is_named = bool(_VIDEO_WORD.search(str(truth.images[next(iter(numbers))].path)))
            sizes = {truth.images[at].size_wh for at in numbers}
            found += _videos_among(numbers, is_named, len(sizes) == 1 and None not in sizes, people)
    return [frames for frames in found if len(frames) > 1]


def frames_in_view(truth: Annotations, frames: Frames) -> float:
    """For how many of these frames a person stays, on average; infinite if nobody new comes."""
    people = _people(truth)
    pairs = [(people[a], people[b]) for a, b in _some(list(pairwise(frames)))]
    stayed = [agreement.lies_on(a, b, tolerance=1).any(axis=0) for a, b in pairs]
    arrivals = sum(np.count_nonzero(~each) for each in stayed)
    return sum(each.size for each in stayed) / arrivals if arrivals else np.inf


def _videos_among(
    numbers: dict[int, list[int]], is_named: bool, is_one_size: bool, people: Sequence[Floats]
) -> list[Frames]:
    """Of images whose names differ only in their numbers. Any of those may count the frames."""
    options = []
    for place in reversed(range(len(next(iter(numbers.values()))))):
        series: dict[tuple[int, ...], Frames] = defaultdict(list)
        for at, own in sorted(numbers.items(), key=lambda item: item[1][place]):
            series[(*own[:place], *own[place + 1 :])].append(at)
        if len(series) < len(numbers):
            options.append((place, list(series.values())))
    for _, videos in options:
        if _people_linger(videos, people):
            return videos
    for place, videos in options[:1]:
        steps = [numbers[b][place] - numbers[a][place] for a, b in _neighbours(videos)]
        is_sampled = len(steps) >= _MIN_EVEN_FRAMES and min(steps) == max(steps) > 1
        if is_named or (is_sampled and is_one_size):
            return videos
    return []


def _people_linger(videos: list[Frames], people: Sequence[Floats]) -> bool:
    """Whether people are nearer to those of the next image than chance would have them."""
    peopled = [[at for at in frames if len(people[at])] for frames in videos]
    everyone = [at for frames in peopled for at in frames]
    afar = dict(zip(everyone, np.roll(everyone, len(everyone) // 2).tolist(), strict=True))
    pairs = _some(list(_neighbours(peopled)))
    if len(pairs) < 3:
        return False
    near = np.array([_shift(people[a], people[b]) for a, b in pairs])
    far = np.array([_shift(people[a], people[afar[a]]) for a, _ in pairs])
    is_standing_crowd = 0 < near.mean() < 0.2 and np.mean([len(people[a]) for a, _ in pairs]) >= 3
    is_clear = (far - near).mean() > 4 * (far - near).std(ddof=1) / len(pairs) ** 0.5
    return bool(is_standing_crowd or (is_clear and near.mean() < 0.8 * far.mean()))


def _shift(before_xyxy: Floats, after_xyxy: Floats) -> float:
    """How far people are from the nearest box before, in their own widths or heights, up to 1."""
    return float(agreement.offsets(before_xyxy, after_xyxy).min(axis=0).clip(max=1).mean())


def _people(truth: Annotations) -> list[Floats]:
    return [boxes[:_PEOPLE] for boxes in truth.boxes_by_image(truth.roles == Role.PERSON)]


def _neighbours(videos: Iterable[Frames]) -> Iterator[tuple[int, int]]:
    return (pair for frames in videos for pair in pairwise(frames))


def _some(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return pairs[:: 1 + len(pairs) // _PAIRS]
