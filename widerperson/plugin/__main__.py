"""`python -m widerperson.plugin SCRIPT ...` runs a script that imports mmdet's models at once.

Without compiled mmcv, those can be imported only after the plugin.
"""

import runpy
import sys

if __name__ == "__main__":
    del sys.argv[0]
    if not sys.argv:
        sys.exit(__doc__)
    runpy.run_path(sys.argv[0], run_name="__main__")
