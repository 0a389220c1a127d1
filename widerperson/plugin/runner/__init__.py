"""How a run goes: its loop, hooks, optimiser, checkpoints and folder."""

from widerperson.plugin.runner import hooks, loop, optimizer, runner

__all__ = ["hooks", "loop", "optimizer", "runner"]
