"""RAW frames as electrons, darkened with a real sensor's noise.

The public names are listed in `__init__.pyi`. Each loads its libraries when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
