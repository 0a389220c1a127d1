"""The things in a generated scene, drawn from lines and ellipses."""

from typing import Any, NamedTuple

import PIL.Image
from numpy.random import Generator
from PIL.ImageDraw import Draw, ImageDraw

Colour = tuple[int, ...]
SKIN = ((255, 219, 172), (241, 194, 125), (224, 172, 105), (198, 134, 66), (141, 85, 36))


class Box(NamedTuple):
    x1: Any  # a Python or NumPy integer
    y1: Any
    x2: Any
    y2: Any

    def at(self, *fractions: float) -> list[float]:
        """Pixels for `x, y, x, y, ...` given as fractions of the box."""
        starts, sizes = (self.x1, self.y1), (self.x2 - self.x1, self.y2 - self.y1)
        return [starts[i % 2] + value * sizes[i % 2] for i, value in enumerate(fractions)]

    def stroke(self, fraction_of_width: float) -> int:
        return max(1, round(fraction_of_width * (self.x2 - self.x1)))


def random_colour(rng: Generator, low: int = 0, high: int = 256) -> Colour:
    return tuple(rng.integers(low, high, size=3).tolist())


def person_sprite(width: int, height: int, rng: Generator, riding: bool) -> PIL.Image.Image:
    """A person on a transparent ground, from the top of the head to the feet."""
    sprite = PIL.Image.new("RGBA", (width, height))
    draw, box = Draw(sprite), Box(0, 0, width - 1, height - 1)
    if riding:
        draw_person(draw, Box(0, 0, box.x2, int(0.85 * height)), rng)
        draw.ellipse(box.at(0.36, 0.6, 0.64, 1), outline=(20, 20, 20), width=box.stroke(0.1))
        draw.line(box.at(0.5, 0.48, 0.5, 0.8), (200, 30, 30), box.stroke(0.08))
        draw.line(box.at(0, 0.48, 1, 0.48), (20, 20, 20), box.stroke(0.07))
    else:
        draw_person(draw, box, rng)
    return sprite


def draw_person(draw: ImageDraw, box: Box, rng: Generator) -> None:
    skin, shirt, trousers = SKIN[rng.integers(5)], random_colour(rng), random_colour(rng, 0, 130)
    sleeve, dark = tuple(value * 4 // 5 for value in shirt), random_colour(rng, 0, 70)
    for side in (-1, 1):
        foot, hand = 0.5 + side * rng.uniform(0.1, 0.3), 0.5 + side * rng.uniform(0.3, 0.43)
        draw.line(box.at(0.5 + side * 0.11, 0.52, foot, 0.98), trousers, box.stroke(0.2))
        draw.ellipse(box.at(foot - 0.12, 0.955, foot + 0.12, 1), dark)
        draw.line(box.at(0.5 + side * 0.24, 0.2, hand, 0.5), sleeve, box.stroke(0.14))
        draw.ellipse(box.at(hand - 0.07, 0.48, hand + 0.07, 0.54), skin)
    draw.polygon(box.at(0.23, 0.17, 0.77, 0.17, 0.72, 0.56, 0.28, 0.56), shirt)
    draw.ellipse(box.at(0.33, 0, 0.67, 0.17), skin)
    draw.chord(box.at(0.32, 0, 0.68, 0.12), 180, 360, dark)


def draw_poster(draw: ImageDraw, box: Box, rng: Generator) -> None:
    """A picture of a person, which is no person: an ignore region."""
    draw.rectangle(box, random_colour(rng, 200), outline=(40, 40, 40), width=2)
    draw_person(draw, Box(*map(round, box.at(0.24, 0.08, 0.76, 0.92))), rng)


def draw_crowd(draw: ImageDraw, box: Box, rng: Generator) -> None:
    """People too small and close to tell apart."""
    for top in sorted(rng.integers(box.y1, box.y2 - 24, size=25)):
        left = rng.integers(box.x1, box.x2 - 10)
        draw_person(draw, Box(left, top, left + 10, top + 24), rng)


def draw_building(draw: ImageDraw, box: Box, rng: Generator) -> None:
    draw.rectangle(box, random_colour(rng, 100, 210))
    glass = random_colour(rng, 40, 120)
    for left in range(box.x1 + 6, box.x2 - 12, 16):
        for top in range(box.y1 + 6, box.y2 - 16, 22):
            draw.rectangle((left, top, left + 8, top + 12), glass)


def draw_clutter(draw: ImageDraw, box: Box, rng: Generator) -> None:
    """A lamp post, tree, signboard or bin: upright things about a person's size."""
    post, top = random_colour(rng, 0, 120), random_colour(rng)
    draw.line(box.at(0.5, 0.1, 0.5, 1), post, box.stroke(0.12))
    match rng.integers(4):
        case 0:
            draw.ellipse(box.at(0.3, 0, 0.7, 0.17), top)
        case 1:
            draw.ellipse(box.at(-0.1, 0, 1.1, 0.6), (40, int(rng.integers(90, 170)), 50))
        case 2:
            draw.rectangle(box.at(0.15, 0.1, 0.85, 0.5), top)
        case _:
            draw.rectangle(box.at(0.1, 0.55, 0.9, 1), top, outline=post)
