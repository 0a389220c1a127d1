"""Dense pedestrian detection. The names in `__init__.pyi` load no torch.

Training, testing and detection are in `widerperson.experiments`; the parts registered with mmdet
are in `widerperson.plugin`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
