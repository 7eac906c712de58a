"""Batched decoding strategies for speech recognisers, written once for every model.

The names in `__init__.pyi` are the public API. All else may change between releases. Each is
imported on first use, so that the command line starts fast and the searches need torch alone.

The examples in their docstrings take `asrdecode` and `torch` as imported, `model` as a transducer
from `load_model`, and `whisper` as an attention model.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
