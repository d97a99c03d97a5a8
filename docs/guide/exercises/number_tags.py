"""Chapter 11: tags for numbers.

pytest docs/guide/exercises -k number_tags
"""

import re  # noqa: F401


def add_tags(source, target):
    """Gives tag <k> to the source's k-th different number, counting from 0.

    A number is a whole run of digits. In the source, its tag follows it. In the target, its tag
    replaces it, and a number that the source lacks stays as it is.

    Returns the new source, the new target, and the list of the numbers, as strings.
    """
    raise NotImplementedError


def remove_tags(translation, numbers):
    """Turns each tag into its number again."""
    raise NotImplementedError
