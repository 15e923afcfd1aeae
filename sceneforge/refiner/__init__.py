"""The projector and the refiner: from a parse graph's boxes to an image, by a network."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
