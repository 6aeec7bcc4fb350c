"""Entity linking: build an index of a terminology, and link mentions to its concepts."""

import lazy_loader

# The names are listed in __init__.pyi and imported on first use, since most need NumPy and torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
