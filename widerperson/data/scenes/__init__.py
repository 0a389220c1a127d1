"""Generated scenes, for the demo and for tests."""

from widerperson.data.scenes.street import draw_scene, write_scenes

__all__ = ["draw_scene", "write_scenes"]
