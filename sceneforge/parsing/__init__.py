"""From an image to its parse graph: detect, locate, render and compare, infer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
