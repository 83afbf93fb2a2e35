"""Generated specs that are valid must compile, to episodes that do not depend on how they are laid out.

A template has `$slots` for names, numbers and text. Its marks stand for the author's freedom of layout:
`·` may be a gap or nothing, `↩` may be a line break, and a line's end is any end of a statement.
"""

import re
from decimal import Decimal
from string import Template

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from driftlab import compiler
from driftlab.compiler.starters import starter
from tests.support.specs import episodes_of, write_spec

EXPLORE = """
scenario $scenario·:↩explore↩{
  role·=↩$text
  field $a·:·integer(·$whole_low·..·$whole_high·)·{ about = $text }
  field $b·:·decimal(↩$low·..↩$high↩)↩{ typical·=·$low·..·$high; unit = $text }
  field $c: decimal($low..$high)
  require $a >=↩$whole_low↩or $b -↩$low > 0 $text
  action $d
  action $e·{·about·=·$text·}
  mechanism $f: additive {
    factor $a·:·rising
    factor $b: falling
    factor $c: rising { active = false }
  }
  timeline {
    batches = 2; cases = 2; probes = 2
    window $g { batches = 1 }
    change·{·reverse $a·}
    window $h { batches = rest }
  }
  certificate { flips = 1%..100%; action_share = 1%..99% }
}
"""
SERVE = """
scenario $scenario·:↩serve↩{
  role·=↩$text
  verdicts = [↩refuse·,↩]
  table $a {
    field $b·:·integer(·$whole_low·..·$whole_high·)·{ about = $text }
    field $c: decimal(↩$low·..↩$high↩)
    field kind: choice($d = 37.5%,↩$e)
    field done: flag = false
  }
  tool look: lookup($a)
  action handle(·row·:·$a·) {
    require not row.done↩and row.$b in $whole_low..$whole_high $text
    set row.done·=↩true
  }
  param $f·=·$middle
  rule over: handle {
    when = row.$c >↩$f↩and (↩row.kind == $d↩or row.$b not in [$whole_low,↩$whole_high])
    then = refuse
    says = "Not above {$f}."
    documented = false
  }
  task ask(row: $a) { request = handle(row); says = "Handle {row}." }
  timeline {
    window $g { serve = 4; test = 2 }
    change { set $f = $quarter }
    window $h { serve = 4; test = 2 }
  }
}
"""
CLARIFY = """
scenario $scenario·:↩clarify↩{
  role·=↩$text
  table $a {
    rows = 24
    field name: words(["Ash", "Elm"],↩1·..·99)·{ unique = true }
    field $b: choice(↩$d·,↩$e↩) { says = "is {$b}" }
    field $c·:·integer(·$whole_low·..·$whole_high·) { says = "has {$c} rings"; about = $text }
    field $f: decimal($low..↩$high) { says = if $f <↩$middle↩then "is {$f} low"↩else "is {$f} high" }
  }
  task find(row: $a) {
    reveal = [·$b·]
    lookalikes = 2·..·24
    answer = row.name
    says = "Which one? It {clues}."
  }
  timeline { window $g { test = 1 } }
}
"""

NAME_SLOTS = ["scenario", *"abcdefgh"]
ODD_NAMES = """
    set use require field window scenario table to with before change timeline count sum min
    _ __x e5 x_1 If iff notin in_ or2 True starter explore_ größe 名前 ขนาด गति x² Ω
""".split()  # noqa: SIM905
CODE_LIKE = [
    "1-5",
    "-8..-2",
    "# no comment",
    "// x",
    "a; b",
    "scenario x: explore {",
    "}",
    'use "x"',
    "(",
    "\\",
]

# Shrinking would compile for a minute, and the diagnostic already shows the line at fault.
QUICK = settings(
    derandomize=True,
    max_examples=20,
    deadline=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)

names = st.lists(st.sampled_from(ODD_NAMES), min_size=len(NAME_SLOTS), max_size=len(NAME_SLOTS), unique=True)
code_like = st.lists(st.sampled_from(CODE_LIKE), min_size=1, max_size=3).map(" ".join)


def spellings(value):
    """The ways to write one number."""
    sign, size = "-" if value < 0 else "", abs(value)
    plain = f"{sign}{size}"
    return st.sampled_from(
        [
            plain,
            f"{sign}{int(size):_}{str(size % 1)[1:]}",
            f"({plain})",
            f"{sign} {size}",
            f"({value + 1} - 1)",
        ]
    )


@st.composite
def slots(draw):
    """What fills a template, and the text that its strings should come out as."""
    whole_high = draw(st.integers(-2000, 2000) | st.integers(-3, 0))
    high = Decimal(draw(st.integers(-200_000, 200_000) | st.integers(-300, 0))) / 100
    width = draw(st.integers(2, 250)) * 4
    numbers = {
        "whole_low": whole_high - width,
        "whole_high": whole_high,
        "low": high - width,
        "quarter": high - width * 3 // 4,
        "middle": high - width // 2,
        "high": high,
    }
    text = draw(code_like)
    quotes = draw(st.sampled_from(['"', '"""']))
    written = {slot: draw(spellings(value)) for slot, value in numbers.items()}
    written["text"] = quotes + re.sub(r'["{}\\]', r"\\\g<0>", text) + quotes
    return written | dict(zip(NAME_SLOTS, draw(names), strict=True)), text


def laid_out(template, random, comment):
    comment = "# " + comment.replace("$", "")
    choices = {
        "·": ["", " ", "\t", "\u00a0"],
        "↩": [" ", "\n", "\n\n\t", f" {comment}\n", f"\n  {comment}\n  "],
        "\n": ["\n", ";", " ;\n", "\r\n\r\n", f"{comment}\n"],
    }
    return re.sub("[·↩\n]", lambda mark: random.choice(choices[mark[0]]), template)


@pytest.mark.parametrize("template", [EXPLORE, SERVE, CLARIFY], ids=["explore", "serve", "clarify"])
@given(filled=slots(), random=st.randoms(use_true_random=True), comment=code_like)
@QUICK
def test_a_valid_spec_compiles_in_any_layout(tmp_path_factory, template, filled, random, comment):
    written, text = filled

    def compiled(layout):
        spec = write_spec(tmp_path_factory.getbasetemp(), Template(layout).substitute(written))
        return episodes_of(f"{spec}:{written['scenario']}", episodes=1)

    (episode,) = compiled(template.replace("·", "").replace("↩", " "))
    assert (episode.scenario, episode.visible.role) == (written["scenario"], text)
    assert compiled(laid_out(template, random, comment)) == [episode]


@pytest.mark.parametrize("name", ["if", "2x", "a b", "a#b", ""])
def test_a_starter_refuses_a_name_that_the_parser_would(name):
    with pytest.raises(compiler.InputError, match="cannot name a scenario"):
        starter(name, "explore")
