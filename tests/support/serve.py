"""Small serve scenarios, and a scripted model that can only copy from its context."""

import hashlib
import re

from tests.support.server import Call
from tests.support.specs import write_spec

LOANS = """
    scenario loans: serve {
      role = "You work a library's desk."
      verdicts = [refuse]
      reasons = [reserved, overdue]
      table loan {
        field shelf: choice(fiction, maps, poetry, law)
        field state: choice(open, renewed) = open
      }
      tool get_loan: lookup(loan)
      action renew(l: loan) { set l.state = renewed }
      param held = [maps, law]
      rule held_back: renew {
        when = l.shelf in held
        then = refuse; reason = reserved
        says = "Secret: these shelves are held back: {held}."
        documented = false
      }
      task extend(l: loan) { request = renew(l); says = "Renew {l}, shelf {l.shelf}." }
      timeline {
        hidden = 50%
        window early { serve = 24; test = 8 }
        change { set held = [poetry, law] }
        window late { serve = 24; test = 8 }
      }
    }
"""

KETTLES = """
    scenario kettles: serve {
      role = "You sell kettles."
      table kettle {
        field price:  integer(1000..1999)    { says = "costs {price} euros" }
        field volume: decimal(1..3)          { says = "holds {volume} litres" }
        field body:   choice(steel, glass)   { says = "has a body of {body}" }
        field quiet:  flag(100%)             { says = if quiet then "boils silently" else "whistles" }
      }
      mechanism taste: preference(kettle) {
        profile thrifty { loves = [price]; likes = [volume]; dislikes = [body]; red_lines = [quiet] }
        profile stylish { loves = [body];  likes = [quiet];  dislikes = [price] }
      }
      task pitch(k: kettle) { judge = taste(k); length = 40..80; says = "Pitch this kettle." }
      timeline {
        window first { serve = 2; test = 2 }
        change { switch taste to stylish }
        window second { serve = 2; test = 2 }
      }
    }
"""


def loans(folder, serve=24, test=8):
    text = LOANS.replace("serve = 24; test = 8", f"serve = {serve}; test = {test}")
    return write_spec(folder, text, f"loans{serve}.drift")


def kettles(folder):
    return write_spec(folder, KETTLES, "kettles.drift")


def copycat(seen):
    """Repeats the latest full-scoring call on the same shelf. Without one it guesses. It also keeps notes."""
    if not seen.tools:
        return f"Notes {hashlib.sha256(seen.text.encode()).hexdigest()}"
    if seen.last.role == "tool":
        return Call("finish")
    memory, _, task = seen.text.rpartition("Current task")
    loan, shelf = re.search(r"Renew (\S+), shelf (\w+)", task).groups()
    worked = re.findall(rf"shelf {shelf}\.\n> (\w+).*\n.*\n> finish\(\)\nScore: 100", memory)
    tool = worked[-1] if worked else ("renew", "refuse")[int(loan[-1]) % 2]
    return Call(tool, {"l": loan} if tool == "renew" else {"reason": "reserved"})


def time_of(seen):
    return int(re.search(r"Current task, at time (\d+)", seen.text)[1])
