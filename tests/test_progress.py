import logging

import rawlight.progress
from widerperson import progress


def test_a_log_gets_occasional_lines_with_the_time_left(monkeypatch, capsys, caplog):
    caplog.set_level(logging.INFO, "widerperson")
    seconds = iter(range(0, 1000, 10))
    monkeypatch.setattr(rawlight.progress, "monotonic", lambda: next(seconds))
    shown = progress.Progress("Training", total=100, done=90)
    for _ in range(3):
        shown.advance("loss 0.5")
    assert capsys.readouterr() == ("", "Training 92/100  0:01:20 left  loss 0.5\n")
