"""Ranking texts by BM25, in an index that grows one text at a time.

The libraries for it rebuild their index for each addition, which makes a long stream quadratic.
"""

from __future__ import annotations

import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from decimal import Context
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

K1 = 1.5
B = 0.75

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
"""Thai, kana, Han and Hangul, where spaces do not mark off words."""
_RUN = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|(?<=\d)\.(?=\d))+)")


def tokens(text: str) -> list[str]:
    """Words and numbers in lower case. A script without spaces gives its characters and their pairs."""
    found: list[str] = []
    for unspaced, word in _RUN.findall(unicodedata.normalize("NFKC", text).casefold()):
        found += [word] if word else [*unspaced, *map("".join, pairwise(unspaced))]
    return found


class Bm25Index:
    """Texts are numbered from 0, in the order in which they were added."""

    def __init__(self, texts: Iterable[str] = (), tokenize: Callable[[str], list[str]] = tokens) -> None:
        self._tokenize = tokenize
        self._lengths = array("q")
        self._postings: dict[str, array[int]] = defaultdict(lambda: array("q"))
        """For each token, (text, count) pairs in a flat array."""
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        counts = Counter(self._tokenize(text))
        for token, count in counts.items():
            self._postings[token].extend((len(self._lengths), count))
        self._lengths.append(counts.total())

    def top(self, query: str, k: int) -> list[int]:
        """Up to `k` texts that share a token with the query, best first. Of equals, the later is first."""
        import numpy as np

        scores = self.scores(dict.fromkeys(self._tokenize(query)))
        least = np.partition(scores, -k)[-k] if k < len(scores) else 0
        best = np.flatnonzero((scores >= least) & (scores > 0))
        return best[np.argsort(scores[best], kind="stable")][::-1][:k].tolist()

    def scores(self, query: Iterable[str]) -> NDArray[Any]:
        """Each text's score for some tokens. One that is repeated counts each time."""
        import numpy as np

        lengths = np.array(self._lengths)
        postings = [self._postings[token] for token in query if token in self._postings]
        if not postings:
            return np.zeros(len(lengths))
        damping = K1 * (1 - B + B * lengths / (int(lengths.sum()) / len(lengths)))
        # All tokens go through numpy together, since its cost is mostly per call.
        texts, counts = np.concatenate(postings).reshape(-1, 2).T
        having = [len(pairs) // 2 for pairs in postings]
        rarities = np.repeat([_rarity(count, len(lengths)) for count in having], having)
        terms = rarities * counts * (K1 + 1) / (counts + damping[texts])
        return np.bincount(texts, terms, minlength=len(lengths))


@lru_cache(maxsize=4096)
def _rarity(having: int, texts: int) -> float:
    """Lucene's inverse document frequency. `decimal` gives the same logarithm on every machine."""
    context = Context(prec=17)
    return float(context.ln(context.divide(2 * texts + 2, 2 * having + 1)))
