"""Loading a user's own agents, methods and metrics.

A *reference* is how a log names a plug-in, so that `resume` and `fork` find it again:

    /path/to/file.py:Name    a name in a file
    package.module:Name      a name in a module that Python can import
    python:TOKEN:Name        a class that was handed to the Python API, known to this process only
    command:PROGRAM ARG ...  a program that plays each task
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.util
import os
import shlex
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from ...compiler.errors import InputError, suggest
from ...eventlog.encoding import digest
from .plugin_errors import own_traceback

_IN_MEMORY = "python:"
_COMMAND = "command:"

_classes: dict[str, type] = {}
"""The classes that were handed to the Python API, by reference."""


def is_reference(name: str) -> bool:
    """Whether a name says where a plug-in is. Any other name is looked up in the registry."""
    return ":" in name or ".py" in name


def is_in_memory(name: str) -> bool:
    return name.startswith(_IN_MEMORY)


def reference(plugin: object, folder: Path = Path()) -> str:
    """The reference to a plug-in that a user gave. A file is found from `folder`. A registered name stays."""
    if not isinstance(plugin, str):
        return _class_reference(plugin)
    if not is_reference(plugin) or is_in_memory(plugin) or command_of(plugin):
        return plugin
    where, _, name = plugin.rpartition(":")
    if name.isidentifier() and where.endswith(".py"):
        return f"{(folder / where).resolve()}:{name}"
    if name.isidentifier() and all(part.isidentifier() for part in where.split(".")):
        return plugin
    raise InputError(f"`{plugin}` is not a plug-in. Write `my_file.py:Name` or `package.module:Name`.")


def command_reference(command: str | Sequence[str], folder: Path = Path()) -> str:
    """The reference to a program. It starts in an empty folder, so the files it names get full paths."""
    try:
        words = shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else list(command)
    except ValueError as error:
        raise InputError(f"--agent-command cannot be split into words: {error}.") from None
    if not words:
        raise InputError("--agent-command is empty.")
    anchored = []
    for word in map(str, words):
        # A link is not followed: a virtual environment's Python is one.
        anchored.append(str((folder / word).absolute()) if os.path.isfile(folder / word) else word)
    return _COMMAND + shlex.join(anchored)


def command_of(name: str) -> list[str]:
    """The program and arguments that a reference names, if it is to a program."""
    return shlex.split(name.removeprefix(_COMMAND)) if name.startswith(_COMMAND) else []


def _class_reference(plugin: object) -> str:
    if not isinstance(plugin, type):
        kind = type(plugin).__name__
        raise InputError(f"Pass the class `{kind}` itself: driftlab builds its own instances.")
    for name, known in _classes.items():
        if known is plugin:
            return name
    # A factory or a notebook makes many classes of one name, so the name alone does not identify one.
    name = f"{_IN_MEMORY}{uuid.uuid4().hex[:12]}:{plugin.__name__}"
    _classes[name] = plugin
    return name


def label(name: str) -> str:
    """A plug-in's own name, without its file or module. A program is named after its script."""
    if command := command_of(name):
        scripts = [word for word in command[1:] if Path(word).is_absolute()]
        return Path([*scripts, command[0]][0]).stem
    return name.rpartition(":")[2]


def fingerprint(name: str) -> str:
    """What tells one version of a referenced plug-in from another."""
    if command_of(name):
        return name
    if is_in_memory(name):
        load(name)  # refuses one that belongs to another process
        return name
    where = name.rpartition(":")[0]
    file = where if where.endswith(".py") else getattr(_imported(where), "__file__", None)
    return f"{label(name)}@{digest(_source(Path(file)))}" if file else name


def load(name: str, needs: tuple[str, ...] = ()) -> Any:
    """The object that a reference names. It must be callable, and have the methods in `needs`."""
    found = _find(name)
    lacking = [method for method in needs if not hasattr(found, method)]
    lacking += sorted(getattr(found, "__abstractmethods__", ()))
    if lacking:
        raise InputError(f"{describe(name)} must be a class with the method `{lacking[0]}`.")
    if not callable(found):
        raise InputError(f"{describe(name)} is neither a class nor a function.")
    return found


def describe(name: str) -> str:
    """A reference without what is particular to one process."""
    return _IN_MEMORY + label(name) if is_in_memory(name) else name


def _find(name: str) -> Any:
    if command_of(name):
        raise InputError(f"`{name}` is a program, and only an agent can be one.")
    if is_in_memory(name):
        if name not in _classes:
            raise InputError(
                f"`{label(name)}` was a Python object. Pass it again, from Python, to go on with it."
            )
        return _classes[name]
    where, _, wanted = name.rpartition(":")
    module = _from_file(Path(where)) if where.endswith(".py") else _imported(where)
    if not hasattr(module, wanted):
        defined = [key for key, value in vars(module).items() if callable(value)]
        raise InputError(f"{where} does not define `{wanted}`. {suggest(wanted, defined)}")
    return getattr(module, wanted)


def _imported(module: str) -> ModuleType:
    _search_also(Path.cwd())
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f"There is no module `{module}`. Install its package, or run from the folder that holds it."
            ) from None
        raise InputError(f"{module} failed while it was loaded:\n{own_traceback(error)}") from None


def _from_file(path: Path) -> ModuleType:
    """The module's name holds a hash of its text, so a file that was edited is loaded again."""
    source = _source(path)
    name = f"driftlab_plugin_{digest(bytes(path) + source)}"
    if name not in sys.modules:
        loader = _TextLoader(path, source)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        _search_also(path.parent)
        try:
            loader.exec_module(sys.modules[name])
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(f"{path} failed while it was loaded:\n{own_traceback(error)}") from None
    return sys.modules[name]


class _TextLoader(importlib.abc.SourceLoader):
    """Runs the very text that was hashed. Cached bytecode can miss an edit made within the same second."""

    def __init__(self, path: Path, source: bytes) -> None:
        self._path = path
        self._source = source

    def get_filename(self, fullname: str) -> str:
        return str(self._path)

    def get_data(self, path: str) -> bytes:
        return self._source


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def _search_also(folder: Path) -> None:
    """A plug-in may import its neighbours. They come last, so that none hides an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
