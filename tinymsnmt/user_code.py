"""Private. A user's own code: importing a class by its name, and telling whether it was edited."""

import dis
import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from numbers import Number
from os.path import realpath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tinymsnmt.messages import InputError

_NOT_USERS = (os.path.dirname(__file__) + os.sep, sysconfig.get_path("stdlib") + os.sep)
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
# By id, the containers that began empty. They are logs or caches, which running the class fills.
_RECORDS: dict[int, Any] = {}


def import_class(name: str) -> Any:
    """Only ever a name that the user gave, and never one from a model's folder."""
    place, _, attribute = name.rpartition(":")
    folder, module = os.path.split(place.removesuffix(".py"))
    if not all(word.isidentifier() for word in (*module.split("."), attribute)):
        raise InputError(f"--network {name}: write MODULE:CLASS, such as mine:Mine for mine.py")
    _look_first_in(folder := os.path.abspath(folder))
    try:
        found = import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"--network {name}: {error}, in {folder} or installed") from None
    if not hasattr(found, attribute):
        raise InputError(f"--network {name}: {found.__file__} has no {attribute}. Check the name")
    return getattr(found, attribute)


def _look_first_in(folder: str) -> None:
    """Python remembers a module by its name alone, so v1/mine.py would stand in for v2/mine.py."""
    sys.path[:] = [folder, *(other for other in sys.path if other != folder)]
    invalidate_caches()
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__file__", None)
        if path and "." not in name and name != "__main__" and _is_users(module):
            namesake = PathFinder.find_spec(name, [folder])
            if namesake and namesake.origin and realpath(namesake.origin) != realpath(path):
                for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                    del sys.modules[each]


def _is_users(module: ModuleType | None) -> bool:
    """A notebook is, though it has no file."""
    path = getattr(module, "__file__", None) or ""
    is_built_in = getattr(module, "__name__", "") in sys.builtin_module_names
    return not (is_built_in or path.startswith((*_NOT_USERS, *_INSTALLED)))


def fingerprint(network: type) -> str:
    """Of a class's compiled code, and of the user's classes, functions and values that it uses.

    Comments do not count, nor does the rest of its file, such as the call of `train`.
    """
    digest, seen, pending = hashlib.sha256(), {}, list[Any]([network])
    # Of a module or of an object such as `args`, only the attributes that the code names count.
    names, namespaces = {"__wrapped__"}, list[dict[str, Any]]()
    while pending:
        thing = pending.pop()
        if isinstance(thing, Number | str | bytes | range | slice | Enum | None):
            digest.update(ascii(thing).encode())
        elif isinstance(thing, tuple):
            pending += thing
        elif id(thing) not in seen:
            seen[id(thing)] = thing
            names.update(thing.co_names if isinstance(thing, CodeType) else ())
            if (parts := _parts(thing, network.__module__.partition(".")[0])) is None:
                namespaces.append(dict(getattr(thing, "__dict__", {})))
            pending += parts or []
        if not pending:
            pending = [own.pop(name) for own in namespaces for name in sorted(names & own.keys())]
    return digest.hexdigest()


def _parts(thing: Any, package: str) -> list[Any] | None:
    """What a thing is made of. Of the code outside the user's `package` and files, just a name."""

    def is_own(module: str) -> bool:
        is_installed = module.partition(".")[0] == package != "tinymsnmt"
        return is_installed or _is_users(sys.modules.get(module))

    match thing:
        case ModuleType() if not is_own(thing.__name__):
            return [thing.__name__]
        case type() | FunctionType() if not is_own(thing.__module__):
            return [thing.__name__]
        case type():
            own = [(k, v) for k, v in vars(thing).items() if callable(v) or not k.startswith("__")]
            return [*thing.__bases__, *sorted(own)]
        case FunctionType():
            code = _with_inner_functions(thing.__code__)
            steps = [step for each in code for step in dis.get_instructions(each)]
            used = [thing.__globals__.get(x.argval) for x in steps if x.opname == "LOAD_GLOBAL"]
            with suppress(ValueError):  # a variable that has no value yet
                used += [cell.cell_contents for cell in thing.__closure__ or ()]
            return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *used]
        case CodeType():
            return [thing.co_code, thing.co_names, thing.co_consts]
        case staticmethod() | classmethod() | MethodType():
            return [thing.__func__]
        case property():
            return [thing.fget]
        case partial():
            return [thing.func, thing.args, thing.keywords]
        case np.ndarray():
            return [thing.shape, thing.tolist() if thing.dtype.hasobject else thing.tobytes()]
        case list() | dict() | set() | frozenset() if not thing or id(thing) in _RECORDS:
            _RECORDS[id(thing)] = thing
            return []
        case list():
            return list(thing)
        case dict() | set() | frozenset():
            return sorted(thing.items() if isinstance(thing, dict) else thing, key=ascii)
    return None


def _with_inner_functions(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner_functions(constant)
