"""Draws light_levels.jpg: one generated scene in less and less light."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import rawlight
from widerperson.data.scenes import draw_scene

LEVELS_E = (1000, 100, 10, 2)
ROWS = {
    "as recorded": ("noise-aware", False),
    "brightened": ("noise-aware", True),
    "plain scaling,\nbrightened": ("plain", True),
}

photo = np.asarray(draw_scene(np.random.default_rng(3)).picture)[60:300, 100:420]
sensor = rawlight.Profile.read("generic").sensor_for(rawlight.Frame(None))
frame = rawlight.unprocess(photo, sensor, seed=0)
[mean_e] = rawlight.mean_electrons(frame.mosaic_dn, sensor)

figure = Figure((10, 5.85), layout="constrained")
for row, (label, (variant, brightened)) in zip(figure.subplots(3, 4), ROWS.items(), strict=True):
    for axes, level in zip(row, LEVELS_E, strict=True):
        dark = rawlight.darken(frame.mosaic_dn, sensor, level / mean_e, seed=0, variant=variant)
        rgb = rawlight.develop(frame.recorded(dark, sensor), mean_e / level if brightened else 1)
        axes.imshow(rgb / 255)
        axes.set(xticks=[], yticks=[], title="" if brightened else f"{level:,} electrons")
    row[0].set_ylabel(label)
figure.savefig(Path(__file__).with_suffix(".jpg"), dpi=110, pil_kwargs=dict(quality=82))
