"""Chapter 6: greedy search.

pytest docs/guide/exercises -k greedy
"""

import numpy as np  # noqa: F401

from tinymsnmt.models import BOS, EOS  # noqa: F401


def greedy(model, source):
    """Translates one source, a list of pieces, with `model.start` and `model.step` alone.

    Returns a list of at most 8 pieces, the last of which is EOS. The pieces with numbers below EOS
    are never written, and EOS is never first.
    """
    raise NotImplementedError
