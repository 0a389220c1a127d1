"""Generated crowd scenes with all five WiderPerson classes, for the demo and for tests."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import PIL.Image
from numpy.random import Generator
from PIL import ImageDraw

from widerperson.data.annotations import Image
from widerperson.data.boxes import Bools, Floats
from widerperson.data.conversion import write
from widerperson.data.formats.widerperson import (
    CROWD,
    IGNORE_REGION,
    PARTLY_VISIBLE,
    PEDESTRIAN,
    RIDER,
    from_tables,
)
from widerperson.data.scenes import drawing
from widerperson.data.scenes.drawing import Box, random_colour
from widerperson.progress import track

WIDTH_PX, HEIGHT_PX = 512, 384
MIN_PEOPLE, MAX_PEOPLE = 15, 22
MIN_HEIGHT_PX, MAX_HEIGHT_PX = 32, 190
ASPECT = 0.41  # width over height of a pedestrian's or rider's box, as in WiderPerson
PARTLY_VISIBLE_BELOW = 0.6  # of a person's own pixels
HIDDEN_BELOW = 0.2


@dataclass(frozen=True)
class Scene:
    picture: PIL.Image.Image
    rows: Floats  # class x1 y1 x2 y2


def write_scenes(root: Path, split: str, count: int, rng: Generator) -> None:
    """Add a split of `count` scenes to `root`, in the layout of the WiderPerson release."""
    (root / "Images").mkdir(parents=True, exist_ok=True)
    images, tables = [], []
    for number in track(range(count), f"Drawing {split} scenes", count):
        scene, name = draw_scene(rng), f"{split}_{number:04d}"
        images.append(Image(name, f"Images/{name}.jpg"))
        scene.picture.save(root / images[-1].file_name, quality=90)
        tables.append(scene.rows)
    truth = from_tables(root / f"{split}.txt", images, tables, labelled=split != "test")
    write(truth, root, "widerperson")


def draw_scene(rng: Generator) -> Scene:
    """A street of `MIN_PEOPLE` or more annotated people, the nearer hiding the farther."""
    horizon = int(rng.uniform(0.28, 0.4) * HEIGHT_PX)
    picture = _street(rng, horizon)
    draw = ImageDraw.Draw(picture)
    poster_left, crowd_left = rng.permutation([0, WIDTH_PX // 2]) + rng.integers(0, 130, size=2)
    poster = Box(poster_left, horizon - 95, poster_left + rng.integers(40, 60), horizon - 25)
    crowd = Box(crowd_left, horizon - 18, crowd_left + rng.integers(70, 120), horizon + 14)
    drawing.draw_poster(draw, poster, rng)
    drawing.draw_crowd(draw, crowd, rng)
    rows = [(IGNORE_REGION, *poster), (CROWD, *crowd)]

    people = _place_people(rng, horizon)
    for person in people:
        picture.paste(person.sprite, person.box[:2], person.sprite)
    rows += _label(people)
    noisy = np.asarray(picture) + 4 * rng.standard_normal((HEIGHT_PX, WIDTH_PX, 1), np.float32)
    return Scene(PIL.Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), np.array(rows, float))


@dataclass(frozen=True)
class _Person:
    class_id: int
    box: Box
    sprite: PIL.Image.Image  # RGBA, the size of the box

    @cached_property
    def mask(self) -> Bools:
        return np.asarray(self.sprite.getchannel("A")) > 0


def _street(rng: Generator, horizon: int) -> PIL.Image.Image:
    picture = PIL.Image.new("RGB", (WIDTH_PX, HEIGHT_PX), random_colour(rng, 170, 240))
    draw = ImageDraw.Draw(picture)
    grey = int(rng.integers(90, 180))
    draw.rectangle((0, horizon, WIDTH_PX, HEIGHT_PX), random_colour(rng, grey, grey + 25))
    for left in range(0, WIDTH_PX, 75):
        building = Box(left, rng.integers(0, horizon - 40), left + rng.integers(50, 90), horizon)
        drawing.draw_building(draw, building, rng)
    for foot in np.sort(rng.integers(horizon, HEIGHT_PX, size=12)):
        height = int(_height_at(foot, horizon) * rng.uniform(0.5, 1.1))
        left = int(rng.integers(0, WIDTH_PX))
        drawing.draw_clutter(draw, Box(left, foot - height, left + int(height * ASPECT), foot), rng)
    return picture


def _height_at(foot_y: float, horizon: int) -> float:
    """Perspective: people grow from the horizon to the bottom of the picture."""
    return float(np.interp(foot_y, (horizon, HEIGHT_PX), (MIN_HEIGHT_PX, MAX_HEIGHT_PX)))


def _place_people(rng: Generator, horizon: int) -> list[_Person]:
    """From far to near. A newcomer who would all but hide someone, or be hidden, is turned away."""
    people: list[_Person] = []
    wanted = rng.integers(MIN_PEOPLE, MAX_PEOPLE + 1)
    while len(people) < wanted:
        foot = int(rng.integers(horizon + 5, HEIGHT_PX))
        height = min(foot, round(_height_at(foot, horizon) * rng.uniform(0.8, 1.1)))
        width = round(height * ASPECT)
        left = int(rng.integers(0, WIDTH_PX - width))
        is_rider = not people or rng.random() < 0.04
        newcomer = _Person(
            RIDER if is_rider else PEDESTRIAN,
            Box(left, foot - height, left + width, foot),
            drawing.person_sprite(width, height, rng, riding=is_rider),
        )
        crowd = sorted([*people, newcomer], key=lambda person: person.box.y2)
        if min(fraction for fraction, _ in _visible_parts(crowd)) >= HIDDEN_BELOW:
            people = crowd
    return people


def _visible_parts(people: list[_Person]) -> list[tuple[float, Bools]]:
    """For each person, the fraction of their pixels in view, and a mask of those within the box."""
    covered = np.zeros((HEIGHT_PX, WIDTH_PX), dtype=bool)
    parts = []
    for person in reversed(people):
        window = covered[person.box.y1 : person.box.y2, person.box.x1 : person.box.x2]
        visible = person.mask & ~window
        parts.append((float(np.count_nonzero(visible) / np.count_nonzero(person.mask)), visible))
        window |= person.mask
    return parts[::-1]


def _label(people: list[_Person]) -> list[tuple[int, int, int, int, int]]:
    """As in WiderPerson, a mostly hidden person is class 3, with a box round what can be seen."""
    rows = []
    for person, (fraction, visible) in zip(people, _visible_parts(people), strict=True):
        if fraction >= PARTLY_VISIBLE_BELOW:
            rows.append((person.class_id, *person.box))
        else:
            ys, xs = np.nonzero(visible)
            xs, ys = xs + person.box.x1, ys + person.box.y1
            rows.append((PARTLY_VISIBLE, xs.min(), ys.min(), xs.max() + 1, ys.max() + 1))
    return rows
