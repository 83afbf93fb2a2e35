"""A user's own agents, methods and metrics: `file.py:Name`, or an object handed to the Python API."""

from __future__ import annotations

import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ...compiler.errors import InputError, suggest
from ...eventlog.encoding import digest

IN_MEMORY = "python:"

_OURS = tuple(str(Path(__file__).parents[2] / folder) for folder in ("runtime", "eventlog", "compiler"))
_in_memory: dict[str, Any] = {}
_modules: dict[tuple[Path, str], ModuleType] = {}


def is_plugin(name: str) -> bool:
    return name.startswith(IN_MEMORY) or ".py" in name or ":" in name


def reference(plugin: Any, folder: Path = Path()) -> str:
    """How a log names a plug-in, so that it is found again from any folder. A built-in's name stays."""
    if not isinstance(plugin, str):
        if not isinstance(plugin, type):
            raise InputError(
                f"Pass the class `{type(plugin).__name__}` itself: driftlab builds its own instances."
            )
        _in_memory[name := IN_MEMORY + plugin.__name__] = plugin
        return name
    if not is_plugin(plugin) or plugin.startswith(IN_MEMORY):
        return plugin
    file, _, name = plugin.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"`{plugin}` is not a plug-in. Write the file and a name in it: `my_file.py:Name`.")
    return f"{(folder / file).resolve()}:{name}"


def label(name: str) -> str:
    """A plug-in's own name, without its file."""
    return name.rpartition(":")[2]


def fingerprint(name: str) -> str:
    """What tells one version of a plug-in from another."""
    if name.startswith(IN_MEMORY):
        return f"{name}@{id(load(name))}"
    return f"{label(name)}@{digest(_source(Path(name.rpartition(':')[0])))}" if is_plugin(name) else name


def load(name: str, needs: tuple[str, ...] = ()) -> Any:
    """The object that a reference names. It must be callable, and have the methods in `needs`."""
    if name.startswith(IN_MEMORY):
        if name not in _in_memory:
            raise InputError(
                f"`{label(name)}` was a Python object. Pass it again, from Python, to go on with it."
            )
        found = _in_memory[name]
    else:
        file, _, wanted = name.rpartition(":")
        names = vars(_module(Path(file)))
        if wanted not in names:
            defined = [key for key, value in names.items() if callable(value)]
            raise InputError(f"{file} does not define `{wanted}`. {suggest(wanted, defined)}")
        found = names[wanted]
    lacking = [method for method in needs if not hasattr(found, method)]
    if lacking := lacking or sorted(getattr(found, "__abstractmethods__", ())):
        raise InputError(f"{name} must be a class with the method `{lacking[0]}`.")
    if not callable(found):
        raise InputError(f"{name} is neither a class nor a function.")
    return found


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def _module(path: Path) -> ModuleType:
    source = _source(path)
    if (key := (path, digest(source))) not in _modules:
        module = ModuleType(f"driftlab_plugin_{key[1]}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # it may import its neighbours
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            raise InputError(f"{path} failed while it was loaded:\n{own_traceback(error)}") from None
        _modules[key] = module
    return _modules[key]


def own_traceback(error: BaseException) -> str:
    """A traceback that begins at the user's code. If none of it is theirs, all of ours is shown."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OURS):
        frames = frames.tb_next
    shown = frames or (None if isinstance(error, SyntaxError) else error.__traceback__)
    return "".join(traceback.format_exception(type(error), error, shown)).rstrip()
