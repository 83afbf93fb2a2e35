"""Logs as pages and figures: live on this machine, or in files to share.

with Viewer(["runs.db"], port=0) as viewer:
    print(viewer.url)
    viewer.serve_forever()

write_report(["runs.db"], "report.html")
"""

from .report import write_figures, write_report
from .server import Viewer

__all__ = ["Viewer", "write_figures", "write_report"]
