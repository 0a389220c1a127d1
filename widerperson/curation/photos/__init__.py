"""From a folder of collected photos to a manifest of those to annotate."""

from widerperson.curation.photos.curating import curate, duplicates_across_splits

__all__ = ["curate", "duplicates_across_splits"]
