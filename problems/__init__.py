"""The pymoo problems that ship with moosearch. ``__init__.pyi`` lists them; each is imported on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
