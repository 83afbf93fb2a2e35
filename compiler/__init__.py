"""From `.drift` source to certified episodes.

dataset = compile("card_fraud", episodes=4)
write(dataset, "build/fraud")
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .datasets.dataset import Dataset, Split
from .datasets.resolve import compile
from .datasets.storage import write
from .episode import BaseEpisode
from .errors import InputError
from .language.diagnostics import Diagnostic, SpecError, SpecWarning
from .registry import preview

if TYPE_CHECKING:
    from .spec import check

__all__ = [
    "BaseEpisode",
    "Dataset",
    "Diagnostic",
    "InputError",
    "SpecError",
    "SpecWarning",
    "Split",
    "check",
    "compile",
    "preview",
    "write",
]


def __getattr__(name: str) -> Any:
    """`check` needs the parser and pydantic, which playing a compiled episode does not."""
    if name == "check":
        return import_module(".spec", __name__).check
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
