"""Training transforms that make more of a small dataset. Any config can use them."""

from widerperson.plugin.datasets.augmentation import collage, colour, pasting
