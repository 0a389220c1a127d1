"""rawlight's progress, shown when the `widerperson` logger is at the INFO level."""

import logging

import rawlight.progress


class Progress(rawlight.progress.Progress):
    log = logging.getLogger(__name__)


track = Progress.track
