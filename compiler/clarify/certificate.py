"""What makes a question worth playing: it fits several pages, and the rounds suffice to single one out.

All lookalikes pass or fail together. So each is as likely to be the target, and no guess beats chance.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from .episode import Library
from .library import RESULTS, asks_needed, mentions, page_text, words
from .model import QuestionKind


class RejectedQuestion(Exception):
    """`attribute` is the one to blame, and `figure` the number that broke its bound, if there is one."""

    def __init__(self, code: str, attribute: str, figure: int = 0) -> None:
        self.code = code
        self.attribute = attribute
        self.figure = figure


class Certifier:
    """Checks the questions about one library against their task's bounds."""

    def __init__(self, task: QuestionKind, rounds: int, library: Library) -> None:
        self._task = task
        self._rounds = rounds
        self._library = library
        self._titles = list(map(words, library.titles))
        self._texts = [words(page_text(library.facts(page))) for page in range(len(library.titles))]
        self._pages_by_word: dict[str, list[int]] = defaultdict(list)
        for page, (title, text) in enumerate(zip(self._titles, self._texts, strict=True)):
            for word in {*title.split(), *text.split()}:
                self._pages_by_word[word].append(page)

    def certify(
        self, pages: Sequence[int], clues: Mapping[str, str], questions: set[str]
    ) -> dict[str, float]:
        """The figures of the `pages` that fit some clues. `questions` is how each would be asked for."""
        low, high = self._task.lookalikes
        if not low <= len(pages) <= high:
            raise RejectedQuestion("lookalikes", "lookalikes", len(pages))
        question = words(min(questions))
        titles = [self._titles[page] for page in pages if self._titles[page]]
        if len(questions) > 1 or any(mentions(question, title) for title in titles):
            raise RejectedQuestion("gives-away", "says")
        found = self._found(clues.values())
        if len({self._titles[page] for page in found} - {""}) < len(found):
            raise RejectedQuestion("same-answer", "answer")
        if any(mentions(self._texts[page], self._titles[page]) for page in pages):
            raise RejectedQuestion("known-answer", "answer")

        values = [{name: fact.value for name, fact in self._library.facts(page).items()} for page in pages]
        asks = asks_needed(values, {column.name: column.kind for column in self._library.columns})
        if asks is None:
            raise RejectedQuestion("indistinct", "reveal")
        # Each search can leave out what the earlier ones found, and one that comes back short is the last.
        searches = len(found) // RESULTS + 1
        needed = searches + asks + 1  # The last round is the answer.
        if needed > self._rounds:
            raise RejectedQuestion("rounds", "rounds", needed)
        return {"lookalikes": len(pages), "searches": searches, "asks": asks, "rounds": needed}

    def _found(self, clues: Iterable[str]) -> list[int]:
        """The pages that a search for these clues, each in quotes, can return."""
        needles = list(map(words, clues))
        postings = (self._pages_by_word[word] for needle in needles for word in needle.split())
        rarest = min(postings, key=len, default=range(len(self._titles)))
        wholes = ((page, f"{self._titles[page]} {self._texts[page]}") for page in rarest)
        return [page for page, whole in wholes if all(mentions(whole, needle) for needle in needles)]


def explained(code: str, figures: Sequence[int], task: QuestionKind, rounds: int) -> tuple[str, str]:
    """The cause and the hint for the rejections of one kind."""
    low, high = task.lookalikes
    least, most = min(figures), max(figures)
    seen = f"{least}" if least == most else f"{least} to {most}"
    if code == "lookalikes":
        remedy = "more fields, or have fewer rows" if most > high else "fewer fields, or have more rows"
        return f"the clues fit {seen} rows, not {low}..{high}", f"Reveal {remedy}, or widen `lookalikes`."
    if code == "rounds":
        cause = f"searching, asking and answering take {seen} rounds, and there are {rounds}"
        return cause, f"Write `rounds = {most}`, or have fewer lookalikes."
    return {
        "gives-away": (
            "the question names its answer, or differs between lookalikes",
            "Let it and the clues tell only the revealed fields.",
        ),
        "same-answer": (
            "two pages that fit the clues have the same answer, or one has none",
            "Answer with a field that has `unique = true`.",
        ),
        "known-answer": (
            "the answer appears in what the asker knows",
            "Keep it out of the `says` of every field.",
        ),
        "indistinct": (
            "no question can tell two of the lookalikes apart",
            "Give `says` to more fields that are not revealed, or give those more values.",
        ),
    }[code]
