"""How a run goes: its loop, hooks, optimiser, checkpoints and folder."""
