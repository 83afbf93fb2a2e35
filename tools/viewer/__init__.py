"""Logs as pages and figures: live on this machine, or in files to share.

with Viewer(["runs.db"], port=0) as viewer:
    print(viewer.url)
    viewer.serve_forever()

write_report(["runs.db"], "report.html")
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .server import Viewer

if TYPE_CHECKING:
    from .report import write_figures, write_report

__all__ = ["Viewer", "write_figures", "write_report"]


def __getattr__(name: str) -> Any:
    """Reports need the runtime, which a viewer that serves a saved page does not."""
    if name in __all__:
        return getattr(import_module(".report", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
