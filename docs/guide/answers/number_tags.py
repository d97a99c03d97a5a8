"""Each text is rewritten in one pass, so that the digits of a tag are never taken for a number."""

import re


def add_tags(source, target):
    numbers = list(dict.fromkeys(re.findall(r"\d+", source)))
    tags = {number: f"<{k}>" for k, number in enumerate(numbers)}
    source = re.sub(r"\d+", lambda found: found[0] + tags[found[0]], source)
    target = re.sub(r"\d+", lambda found: tags.get(found[0], found[0]), target)
    return source, target, numbers


def remove_tags(translation, numbers):
    return re.sub(r"<(\d+)>", lambda found: numbers[int(found[1])], translation)
