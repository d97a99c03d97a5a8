"""With one hypothesis there is nothing to reorder."""

import numpy as np

from tinymsnmt.models import BOS, EOS


def greedy(model, source):
    state, pieces = model.start([[source]]), [BOS]
    while pieces[-1] != EOS:
        logp, state = model.step(state, np.array(pieces[-1:]))
        lowest = EOS if len(pieces) > 1 else EOS + 1
        pieces.append(lowest + int(logp[0, lowest:].argmax()) if len(pieces) < 8 else EOS)
    return pieces[1:]
