"""Finding and loading agents, learning methods and metrics by the name that a run gives them.

    cautious                 an entry point `PROTOCOL.NAME` or `NAME`, of driftlab or of any other package
    /path/to/file.py:Name    a name in a file
    package.module:Name      a name in a module that Python can import
    python:TOKEN:Name        a class that was handed to the Python API, known to this process only

The last three are *references*. The log stores the name, so that `resume` and `fork` find the code again.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from ...compiler.errors import InputError, suggest
from ...eventlog import registry
from ...eventlog.encoding import digest
from ..errors import own_traceback

_IN_MEMORY = "python:"

_classes: dict[str, type] = {}
"""The classes that were handed to the Python API, by reference."""


Kind = Literal["agent", "method"]

_INTERFACES: dict[Kind, tuple[str, ...]] = {"agent": (), "method": ("update", "context")}


@dataclass(frozen=True)
class Component:
    """An agent or a method that has been found, and not yet loaded.

    A *built-in* one comes from its protocol's own package. Only such a one may be shown hidden state.
    Any other is a plug-in: it gets copies of the records, and its exceptions are logged as its own.
    """

    kind: Kind
    name: str
    reference: str
    is_built_in: bool

    def load(self) -> Any:
        """Its class. Raises `InputError` if a plug-in cannot be loaded, or lacks a method."""
        return load(self.reference, () if self.is_built_in else _INTERFACES[self.kind])

    def check_arguments(self, arguments: Mapping[str, Any]) -> None:
        """Raise `InputError` unless it can be built with these."""
        check = _check_built_in_arguments if self.is_built_in else _check_arguments
        check(f"The {self.kind} `{label(self.name)}`", self.load(), arguments)

    def fingerprint(self) -> str:
        """What tells one version of it from another."""
        if self.is_built_in:
            return self.name
        if is_in_memory(self.reference):
            load(self.reference)  # refuses one that belongs to another process
        file = file_of(self.reference)
        return f"{label(self.reference)}@{digest(_source(file))}" if file else self.reference


def find(kind: Kind, protocol: str, name: str) -> Component:
    """What a registered name or a plug-in's reference stands for. Raises `InputError` if nothing."""
    if is_reference(name):
        return Component(kind, name, name, is_built_in=False)
    known = registry.names_for(kind, protocol)
    if name not in known:
        raise InputError(
            f"{protocol} has no {kind} `{name}`. {suggest(name, known)} "
            "Your own is `file.py:Name` or `package.module:Name`."
        )
    group = f"driftlab.{kind}s"
    entry = registry.find(group, f"{protocol}.{name}") or registry.find(group, name)
    assert entry is not None and entry.dist is not None
    is_built_in = entry.dist.name == registry.package_of(protocol)
    return Component(kind, name, f"{entry.module}:{entry.attr}", is_built_in)


def is_reference(name: str) -> bool:
    """Whether a name says where a plug-in is. Any other name is looked up in the registry."""
    return ":" in name or ".py" in name


def is_in_memory(name: str) -> bool:
    return name.startswith(_IN_MEMORY)


def reference(plugin: object, folder: Path = Path()) -> str:
    """The reference to a plug-in that a user gave. A file is found from `folder`. A registered name stays."""
    if not isinstance(plugin, str):
        return _class_reference(plugin)
    if not is_reference(plugin) or is_in_memory(plugin):
        return plugin
    where, _, name = plugin.rpartition(":")
    if name.isidentifier() and where.endswith(".py"):
        return f"{(folder / where).resolve()}:{name}"
    if name.isidentifier() and all(part.isidentifier() for part in where.split(".")):
        return plugin
    raise InputError(f"`{plugin}` is not a plug-in. Write `my_file.py:Name` or `package.module:Name`.")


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
    """A plug-in's own name, without its file or module."""
    return name.rpartition(":")[2]


def file_of(name: str) -> Path | None:
    """The file that defines a referenced plug-in, if one does."""
    where = name.rpartition(":")[0]
    if is_in_memory(name):
        return None
    file = where if where.endswith(".py") else getattr(_imported(where), "__file__", None)
    return Path(file) if file else None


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
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        _search_also(path.parent)
        try:
            # This runs the very text that was hashed. Cached bytecode can miss an edit in the same second.
            exec(compile(source, path, "exec", dont_inherit=True), vars(sys.modules[name]))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(f"{path} failed while it was loaded:\n{own_traceback(error)}") from None
    return sys.modules[name]


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def _search_also(folder: Path) -> None:
    """A plug-in may import its neighbours. They come last, so that none hides an installed package."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _check_arguments(what: str, build: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` unless a plug-in's class can be called with these arguments and no others."""
    try:
        signature = inspect.signature(build)
    except ValueError:  # it derives from a class that is written in C
        return
    try:
        signature.bind(**arguments)
    except TypeError as error:
        taken = ", ".join(signature.parameters) or "no arguments"
        raise InputError(f"{what} cannot be built: {error}. It takes {taken}.") from None


def _check_built_in_arguments(what: str, build: type, arguments: Mapping[str, Any]) -> None:
    """The same for a built-in class. Only its keyword-only parameters can be given, and types are checked."""
    if not arguments:
        return
    parameters = inspect.signature(build, eval_str=True).parameters.values()
    types = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
    for name, value in arguments.items():
        if name not in types:
            raise InputError(f"{what} has no argument `{name}`. {suggest(name, types)}".rstrip())
        try:
            TypeAdapter(types[name]).validate_python(value, strict=True)
        except ValidationError as failure:
            problem = failure.errors()[0]["msg"]
            raise InputError(f"{what} cannot take {name}={value!r}: {problem}.") from None
