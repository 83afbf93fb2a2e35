"""What the agent sees of a clarify episode, beside the truth."""

from __future__ import annotations

from ..episode import PROTECTED, PROTECTED_WARNING
from ..scenario import Panel
from .episode import ClarifyEpisode, Library
from .library import lookalikes


def preview(episode: ClarifyEpisode) -> list[Panel]:
    """The panels of one episode. An imported one has only its question, context and answer."""
    visible, hidden = episode.visible, episode.hidden
    told = (visible.role, visible.question, f"There are {visible.rounds} rounds.")
    panels = [
        Panel("What the agent is told", "\n".join(filter(None, told))),
        Panel("What the asker knows", hidden.context),
        Panel("The answer", hidden.answer),
    ]
    if PROTECTED in episode.labels:
        panels.insert(0, Panel("This question is protected", PROTECTED_WARNING))
    if visible.library:
        panels += _lookalikes(episode, visible.library)
    if episode.certificate:
        text = "The searches find every lookalike, and the asks single out any one of them."
        panels.append(Panel("Certificate", text, ("figure", "count"), list(episode.certificate.items())))
    return panels


def _lookalikes(episode: ClarifyEpisode, library: Library) -> list[Panel]:
    pages = lookalikes(library, episode.visible.clues)
    rows = [
        (
            library.titles[page],
            *(fact.value for fact in library.facts(page).values()),
            "the target" if library.titles[page] == episode.hidden.answer else "",
        )
        for page in pages
    ]
    columns = ("page", *(column.name for column in library.columns), "")
    policies = [
        ("guess any page", 1 / len(library.titles)),
        ("search, then guess a lookalike", 1 / len(pages)),
        ("search, then ask the most telling questions", 1.0),
    ]
    return [
        Panel("Lookalikes", f"{len(pages)} of {len(library.titles)} pages fit the clues.", columns, rows),
        Panel("What simple policies score", "", ("policy", "accuracy"), policies),
    ]
