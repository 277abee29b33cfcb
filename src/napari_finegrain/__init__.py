"""Survey a slide fast, see where the segmenter is unsure, and re-scan only what pays.

For research use only. Importing this package imports neither torch nor Qt: each name loads when it is used.
"""

import os

import lazy_loader

# OpenMP's idle threads spin for milliseconds by default, which slows torch tenfold on a busy machine.
os.environ.setdefault("GOMP_SPINCOUNT", "5000")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
