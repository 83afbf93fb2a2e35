"""A deep copy that costs about as much as is read of it.

Each task reads a copy of a method's state, so that it can change nothing. The state grows with the stream,
and most tasks read little of it, so copying all of it each time would take quadratic time.

`copy.deepcopy` takes an object's copy from its memo if it finds one there. So a first pass looks for large
containers, and puts cheaper copies of them in the memo:

- One that holds only immutable items is copied shallowly.
- A list or dict of other items becomes a lazy one. That holds the original items, and hands out a copy of one
  when it is asked for by index or key. Before any other use, it replaces all of them with copies.

The original must not change while the copy is in use.
"""

from __future__ import annotations

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import yaml

from ..core.method import Record

T = TypeVar("T")

_LARGE = 64
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None), Record})
_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)
_COLLECTIONS = (list, tuple, set, deque)


def lazy_copy(value: T) -> T:
    return _Copier().copy(value)


class _Copier:
    def __init__(self) -> None:
        self._memo: dict[int, Any] = {}
        self._searched: set[int] = set()

    def copy(self, value: T) -> T:
        """The same copy, however often it is asked for."""
        self._find_large(value)
        return copy.deepcopy(value, self._memo)

    def _find_large(self, value: Any) -> None:
        kind = type(value)
        if kind in _IMMUTABLE or id(value) in self._searched or id(value) in self._memo:
            return
        self._searched.add(id(value))
        if kind in _MAPPINGS and _has_immutable_keys(value):
            items = value.values()
        elif kind in _COLLECTIONS:
            items = value
        else:
            if _is_copied_by_attribute(value):
                for attribute in getattr(value, "__dict__", {}).values():
                    self._find_large(attribute)
            return

        if _all_immutable(items):
            self._memo[id(value)] = copy.copy(value)
        elif kind in _LAZY and len(value) >= _LARGE:
            self._memo[id(value)] = lazy = _LAZY[kind](value)
            lazy.copy_item = self.copy
        else:
            for item in items:
                self._find_large(item)


def _all_immutable(items: Iterable[object]) -> bool:
    return _IMMUTABLE.issuperset(map(type, items))


def _has_immutable_keys(mapping: dict[Any, Any]) -> bool:
    kinds = set(map(type, mapping))
    return _all_immutable(chain.from_iterable(mapping)) if kinds == {tuple} else kinds <= _IMMUTABLE


def _is_copied_by_attribute(value: object) -> bool:
    is_never_copied = isinstance(value, type | ModuleType | FunctionType)
    return not is_never_copied and not hasattr(type(value), "__deepcopy__")


def _copying_first(names: str) -> Callable[[type[T]], type[T]]:
    """Have each of these inherited methods replace all items with their copies before it runs."""

    def wrapped(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def copy_and_call(self: Any, *arguments: Any, **keywords: Any) -> Any:
            for each in (self, *arguments):
                if isinstance(each, _LazyList | _LazyDict):
                    each.copy_all()
            return method(self, *arguments, **keywords)

        return copy_and_call

    def decorate(lazy: type[T]) -> type[T]:
        for name in names.split():
            setattr(lazy, name, wrapped(getattr(lazy, name)))
        return lazy

    return decorate


@_copying_first(
    "append clear copy count extend index insert pop remove reverse sort __add__ __contains__ __delitem__ "
    "__eq__ __iadd__ __imul__ __iter__ __mul__ __ne__ __rmul__ __setitem__"
)
class _LazyList(list[Any]):
    copy_item: Callable[[Any], Any] | None = None
    """None once all items are copies."""

    def copy_all(self) -> None:
        if self.copy_item:
            super().__setitem__(slice(None), self[:])
            self.copy_item = None

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if self.copy_item is None:
            return found
        return list(map(self.copy_item, found)) if isinstance(index, slice) else self.copy_item(found)

    def __reversed__(self) -> Iterator[Any]:
        return map(self.__getitem__, reversed(range(len(self))))

    def __radd__(self, other: list[Any]) -> list[Any]:
        return other + list(self)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (), None, iter(self)


@_copying_first(
    "clear copy items pop popitem setdefault update values __delitem__ __eq__ __ior__ __ne__ __or__ __ror__ "
    "__setitem__"
)
class _LazyDict(dict[Any, Any]):
    copy_item: Callable[[Any], Any] | None = None
    """None once all values are copies."""

    def copy_all(self) -> None:
        if self.copy_item:
            super().update({key: self[key] for key in self})
            self.copy_item = None

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return self.copy_item(found) if self.copy_item else found

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401 (this is `get`)

    def __iter__(self) -> Iterator[Any]:
        """With this overridden, `dict(lazy)` and `{**lazy}` read the values through `__getitem__`."""
        return super().__iter__()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


_LAZY: dict[type, type[_LazyList | _LazyDict]] = {list: _LazyList, dict: _LazyDict}

# Unlike `json`, PyYAML goes by an object's exact type.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(_LazyList, lambda dumper, items: dumper.represent_list(items))
    _dumper.add_representer(_LazyDict, lambda dumper, items: dumper.represent_dict(items))
