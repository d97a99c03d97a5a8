"""A sum over an index that two arrays share is a matrix product."""


def weighted_means(a, values):
    def backward(dcontexts):
        return dcontexts @ values.swapaxes(1, 2), a.swapaxes(1, 2) @ dcontexts

    return a @ values, backward
