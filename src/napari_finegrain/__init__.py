"""Survey a slide fast, see where the segmenter is unsure, and re-scan only what pays.

For research use only. Importing this package imports neither torch nor Qt: each name loads when it is used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
