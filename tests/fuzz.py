"""Mutation fuzzing of the spec compiler and the importers. Any end but a result or an `InputError` is a find.

python -m tests.fuzz specs 600        # seconds of CPU; or: importers
"""

import json
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

from driftlab import compiler
from driftlab.compiler.datasets.dataset import imported
from driftlab.compiler.importers.adaexplore import read_adaexplore
from driftlab.compiler.importers.interactcomp import read_interactcomp
from driftlab.compiler.starters import starter
from tests.compiler.importers.test_adaexplore import HEAT, LOAD, dynamic
from tests.support import clarify, explore, serve
from tests.support.specs import ROOT

HANG_SECONDS = 30

PIECE = re.compile(r'"[^"\n]*"|\w+(?:\.\d+)?%?|\.\.|\s+|.', re.DOTALL)
ODD = [
    *("0", "1", "-1", "0.001", "100%", "0%", "999999999", "9" * 17, "0..0", "1..0", "any", "rest", "true"),
    *("null", "NaN", "1e999", "[]", "{}", "()", "é", "漢", '""', '"{"', '"\\ud800"', "\0", "\t", "\ufeff"),
    *("\n", ";", ",", "1/0", "[" * 99, "-" * 999),
]


class Hang(BaseException):
    pass


def mutated(text, others, rng):
    """Most edits swap a piece for one of its own kind, so that many results get past the parser."""
    pieces = PIECE.findall(text)
    for _ in range(rng.choice((1, 1, 2, 4))):
        marks = [index for index, piece in enumerate(pieces) if piece.strip()]
        at, donor = rng.choice(marks or [0]), rng.choice(others)
        match rng.randrange(8):
            case 0:
                pieces[at] = rng.choice(ODD)
            case 1:
                pieces[at] = ""
            case 2 | 3:
                lines = "".join(pieces).split("\n")
                inserted = [rng.choice(rng.choice((donor, text)).split("\n"))] * rng.randrange(2)
                row = rng.randrange(len(lines))
                lines[row : row + rng.randrange(2)] = inserted
                pieces = PIECE.findall("\n".join(lines)) or [""]
            case _:
                words = [i for i, piece in enumerate(pieces) if re.match(r'[\w"]', piece)] or [at]
                at = rng.choice(words)
                alike = [p for p in (*pieces, *ODD[:10]) if _kind(p) == _kind(pieces[at])]
                pieces[at] = rng.choice(alike)
    return "".join(pieces)


def _kind(piece):
    return piece[:1].isdigit(), piece[:1].isalpha(), piece[:1] == '"'


def compile_spec(path):
    for episode in compiler.check(path):
        compiler.preview(episode)


def importer(read):
    def run(path):
        dataset = imported("fuzz", read(path))
        compiler.write(dataset, path.parent / "out")
        compiler.preview(next(iter(dataset.only_split())))

    return run


def samples(target):
    """Each is a file's name, its text, and what reads it."""
    if target == "specs":
        texts = [explore.SPEC, serve.LOANS, serve.KETTLES, clarify.SPEC]
        texts += [starter("sample", protocol) for protocol in ("explore", "serve", "clarify")]
        texts += [
            (ROOT / "specs" / f"{name}.drift").read_text("utf-8")
            for name in ("card_fraud", "card_desk", "shop_support")
        ]
        texts += re.findall(
            r"```drift.*?\n(.*?)```", (ROOT / "docs" / "explore.md").read_text("utf-8"), re.DOTALL
        )
        return [
            ("sample.drift", re.sub(r"(serve|test) = \d\d+", r"\1 = 12", text), compile_spec)
            for text in texts
        ]
    questions = [*clarify.QUESTIONS, clarify.encrypted(clarify.QUESTIONS[0] | {"id": 9})]
    return [
        ("sample.jsonl", "\n".join(map(json.dumps, questions)), importer(read_interactcomp)),
        (
            "sample.csv",
            'id,question,answer,context\n1,Which?,"A, b",Tall\n2,Who?,C,"Two\nlines"\n',
            importer(read_interactcomp),
        ),
        *[
            (
                "sample.jsonl",
                json.dumps(
                    dynamic(
                        constraints=[
                            {"op": "le", "left": LOAD, "right": {"op": "add", "args": [HEAT, {"const": 1}]}}
                        ]
                    )
                ),
                importer(read_adaexplore),
            )
        ]
        * 3,
    ]


def fuzz(target, seconds, seed=0):
    def hang(*_):
        raise Hang

    signal.signal(signal.SIGVTALRM, hang)
    rng, pool, folder, ends = random.Random(seed), samples(target), Path(tempfile.mkdtemp()), Counter()
    while time.process_time() < seconds:
        name, text, read = rng.choice(pool)
        path = folder / name
        path.write_text(mutated(text, [text for _, text, _ in pool], rng), "utf-8")
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            read(path)
            ends["accepted"] += 1
        except compiler.InputError as error:
            ends["refused"] += bool(str(error))
        except (Exception, Hang):
            ends["found"] += 1
            print(path.rename(folder / f"{ends['found']}-{name}"), traceback.format_exc(-3), flush=True)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(dict(ends))
    return ends["found"]


if __name__ == "__main__":
    sys.exit(bool(fuzz(sys.argv[1], *map(int, sys.argv[2:]))))
