"""Drawing charts with matplotlib, as files for a paper or as SVG for a page."""

from __future__ import annotations

import hashlib
import io
import math
import re
import textwrap
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

from markupsafe import Markup

from ...eventlog import Estimate
from .charts.data import Chart, ChartLine

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#2563c9", "#d9690f", "#12876f", "#b8439b", "#a98307", "#7a5bd6", "#1b94b5", "#c93c43")
"""style.css has the same, and their counterparts for a dark page."""

MARKERS = "osD^PvX"
"""In matplotlib's notation; style.css has the same. With one fewer than the colours, all pairs occur."""

_INK, _MUTED, _RULE = "#1b1f27", "#5c6472", "#e2e5ea"
_CLASSES = {_INK: "ink", _MUTED: "muted", _RULE: "rule"} | {c: f"c{n}" for n, c in enumerate(COLOURS)}

_WIDTH = 5.4
_MOST_BANDS, _MOST_MARKERS, _MOST_TICKS = 6, 24, 15
_LABEL_WIDTH, _LEGEND_WIDTH = 28, 52
"""In characters."""

_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.color": _MUTED,
    "text.parse_math": False,
    "axes.labelcolor": _MUTED,
    "axes.edgecolor": _MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "grid.color": _RULE,
    "xtick.color": _MUTED,
    "ytick.color": _MUTED,
    "ytick.major.size": 0,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "driftlab",
    "savefig.dpi": 300,
}


def style_of(name: str, taken: list[int]) -> int:
    """A number whose remainders pick a colour and a marker. It follows from the name, so an agent looks the
    same everywhere. Only if that colour is taken does it get another, and it still keeps its marker.
    """
    preferred, colours = zlib.crc32(name.encode(errors="replace")), Counter(s % len(COLOURS) for s in taken)
    candidates = (
        (preferred + other_marker + other_colour * len(MARKERS)) % (len(COLOURS) * len(MARKERS))
        for other_marker in range(len(MARKERS))
        for other_colour in range(len(COLOURS))
    )
    return min(candidates, key=lambda style: (style in taken, colours[style % len(COLOURS)]))


def css_classes(style: int) -> str:
    return f"c{style % len(COLOURS)} m{style % len(MARKERS)}"


def picture(chart: Chart, form: str) -> bytes:
    """The chart as a `png`, `pdf` or `svg` file, with a legend and no title: a paper has its captions."""
    return _render(chart, form, on_page=False)


@lru_cache(maxsize=256)
def inline_svg(chart: Chart) -> Markup:
    """The chart for a page: coloured by the style sheet, and with none of the inline style that it bans."""
    drawn = _render(chart, "svg", on_page=True)
    prefix = hashlib.sha256(drawn).hexdigest()[:8]
    root = ElementTree.fromstring(drawn)
    for element in root.iter():
        _restyle(element, prefix)
        element[:] = [child for child in element if not child.tag.endswith(("}style", "}metadata"))]
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": _printable(chart.title)}
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _restyle(element: ElementTree.Element, prefix: str) -> None:
    element.tag = element.tag.rpartition("}")[2]
    given, classes = element.attrib, []
    for name, value in re.findall(r"([\w-]+): ([^;]+)", given.pop("style", "")):
        if value in _CLASSES:
            classes.append(f"{name}-{_CLASSES[value]}")
        elif name != "font-family":
            given[name] = value
    if classes:
        given["class"] = " ".join(classes)
    # The charts of a page share its ids.
    if "id" in given:
        given["id"] = prefix + given["id"]
    if link := given.pop("{http://www.w3.org/1999/xlink}href", None):
        given["href"] = link.replace("#", f"#{prefix}")
    if "clip-path" in given:
        given["clip-path"] = given["clip-path"].replace("#", f"#{prefix}")


def _render(chart: Chart, form: str, *, on_page: bool) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    settings = _STYLE | {"svg.fonttype": "none" if on_page else "path"}
    with style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(_WIDTH, _height(chart)), layout="constrained")
        {"curve": _curve, "scatter": _scatter}.get(chart.kind, _dots)(figure.subplots(), chart)
        if not on_page and chart.kind != "ranking":
            _add_legend(figure, chart)
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(form)
        buffer = io.BytesIO()
        figure.savefig(buffer, format=form, transparent=on_page, metadata=undated)
    return buffer.getvalue()


def _add_legend(figure: Figure, chart: Chart) -> None:
    """In as many columns as fit, with the figure made taller to hold it."""
    labels = [_label(line.run, _LEGEND_WIDTH) for line in chart.lines]
    handles = [figure.axes[0].plot([], [], **_pen(line))[0] for line in chart.lines]
    for columns in (4, 3, 2, 1):
        legend = figure.legend(
            handles, labels, loc="outside upper center", ncols=columns, frameon=False, labelcolor=_INK
        )
        width, height = (pixels / figure.dpi for pixels in legend.get_window_extent().size)
        if width <= _WIDTH or columns == 1:
            figure.set_figheight(figure.get_figheight() + height)
            return
        legend.remove()


def _height(chart: Chart) -> float:
    if chart.kind in ("curve", "scatter"):
        return 2.9
    label = 0.17 * max(len(_label(category).splitlines()) for category in chart.categories)
    if chart.kind == "ranking":
        return 0.6 + (0.13 + label) * len(chart.lines)
    return max(2.4, 0.6 + len(chart.categories) * max(label, 0.16 + 0.1 * len(chart.lines)))


def _scatter(axes: Axes, chart: Chart) -> None:
    for line in chart.lines:
        values, lows, highs = _columns(line.estimates)
        pen = _pen(line) | {"markersize": 6, "linestyle": ""}
        axes.vlines(chart.positions, lows, highs, color=pen["color"], linewidth=1.4)
        axes.plot(chart.positions, values, **pen)
    most = max(chart.positions)
    axes.set(xlim=(-0.04 * most, 1.06 * most), ylim=_limits(chart), xlabel=chart.along, ylabel=chart.measure)
    axes.ticklabel_format(axis="x", style="plain")
    axes.locator_params("x", nbins=5)
    axes.grid(axis="y")


def _curve(axes: Axes, chart: Chart) -> None:
    steps = range(len(chart.categories))
    for line, places in _side_by_side(chart, min(0.4, len(steps) / 45)):
        values, lows, highs = _columns(line.estimates)
        pen = _pen(line)
        axes.plot(places, values, markevery=None if len(steps) <= _MOST_MARKERS else len(steps) // 12, **pen)
        if len(chart.lines) <= _MOST_BANDS and len(steps) > 1:
            axes.fill_between(places, lows, highs, color=pen["color"], alpha=0.15, linewidth=0)
        else:
            axes.vlines(places, lows, highs, color=pen["color"], alpha=0.5, linewidth=0.8)
    for first in chart.changes:
        axes.axvline(first - 0.5, color=_MUTED, linewidth=0.8, linestyle=(0, (3, 3)), zorder=1)
    for first in chart.changes[:1]:
        axes.text(first - 0.5, 1.02, "change", ha="center", transform=axes.get_xaxis_transform())
    ticks = [(step, label) for step, label in enumerate(chart.ticks or chart.categories) if label]
    ticks = ticks[:: math.ceil(len(ticks) / _MOST_TICKS) or 1]
    axes.set_xticks([step for step, _ in ticks], [_label(label) for _, label in ticks])
    if sum(len(label) + 1 for _, label in ticks) > 60:
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    axes.set(xlim=(-0.5, len(steps) - 0.5), ylim=_limits(chart), xlabel=chart.along, ylabel=chart.measure)
    axes.locator_params("y", nbins=6, steps=[1, 2, 4, 5, 10])
    axes.grid(axis="y")


def _dots(axes: Axes, chart: Chart) -> None:
    rows = range(len(chart.categories))
    for line, heights in _side_by_side(chart, 0.7 if chart.kind == "dots" else 0):
        values, lows, highs = _columns(line.estimates)
        pen = _pen(line)
        axes.hlines(heights, lows, highs, color=pen["color"], linewidth=1.4)
        axes.plot(values, heights, linestyle="", **pen)
    for row in rows[::2] if len(rows) > 1 else ():
        axes.axhspan(row - 0.5, row + 0.5, color=_RULE, alpha=0.35, linewidth=0, zorder=0)
    axes.set_yticks(rows, [_label(category) for category in chart.categories], color=_INK)
    axes.set(xlim=_limits(chart), ylim=(len(rows) - 0.5, -0.5), xlabel=chart.measure)
    axes.grid(axis="x")


def _side_by_side(chart: Chart, room: float) -> Iterator[tuple[ChartLine, list[float]]]:
    """Each line, and its place in each category. They are set a little apart, so that none hides another."""
    for index, line in enumerate(chart.lines):
        shift = ((index + 0.5) / len(chart.lines) - 0.5) * room
        yield line, [place + shift for place in range(len(chart.categories))]


def _pen(line: ChartLine) -> dict[str, Any]:
    colour, marker = COLOURS[line.colour % len(COLOURS)], MARKERS[line.colour % len(MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 3.6, "linewidth": 1.5}


def _columns(estimates: Sequence[Estimate]) -> list[list[float]]:
    """Values, lows and highs. What is unknown leaves a gap."""
    columns = zip(*((each.value, each.low, each.high) for each in estimates), strict=True)
    return [[math.nan if number is None else number for number in column] for column in columns]


def _limits(chart: Chart) -> tuple[float, float]:
    """An axis holds 0 and every interval, and for a share it holds 1 too."""
    columns = (column for line in chart.lines for column in _columns(line.estimates))
    known = [number for column in columns for number in column if not math.isnan(number)]
    low, high = min(0.0, *known), 1.0 if chart.share else max(1.0, *known)
    return low - (high - low) * 0.03, high + (high - low) * 0.04


def _label(text: str, width: int = _LABEL_WIDTH) -> str:
    """Wrapped and never cut, since names often differ only in a small part."""
    return textwrap.fill(_printable(text), width)


def _printable(text: str) -> str:
    """XML has no way to write a control character."""
    return "".join(character if character.isprintable() else " " for character in text)
