"""What every network shares: blocks, losses, the training loop, presets and weight files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
