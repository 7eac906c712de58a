"""The recogniser for tests of the search itself, whose random or scripted models no guard helps."""

from functools import partial

import asrdecode

BareRecognizer = partial(asrdecode.Recognizer, guard=None)
