"""Which precision and pruning for each layer, on which hardware?

``__init__.pyi`` lists the public interface, for editors and type checkers as well. Each name is imported when
it is first used, so that the command line starts quickly.
"""

import lazy_loader

from moosearch.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
