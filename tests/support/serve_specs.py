"""A small serve scenario for tests to vary, and what they ask of its episodes."""

from driftlab.compiler.serve.world.outcome import Referee
from driftlab.compiler.serve.world.policy import in_force
from driftlab.compiler.serve.world.workspace import World
from tests.support.specs import episodes_of, write_spec

PARCELS = """
scenario parcels: serve {
  role     = "You work the counter of a parcel service."
  verdicts = [refuse, escalate]
  table sender {
    field name:    words(["Ana", "Bo"], ["Ito", "Khan"])
    field credit:  decimal(0..100)
    field parcels: many(parcel, 1..3)
  }
  table parcel {
    field weight:  decimal(0.2..40)
    field holds:   choice(books, glass, cells)
    field street:  words(1..99, "Oak Road")
    field status:  choice(waiting, sent) = waiting
    field postage: decimal = weight / 3
  }
  tool get_parcel: lookup(parcel)
  tool get_sender: lookup(sender)
  action send(p: parcel) { require p.status == waiting "It has left."; set p.status = sent }
  param most = 20 { documented = 30 }
  rule fragile: send { when = p.holds == glass; then = escalate; says = "Ask about glass." }
  rule heavy: send { when = p.weight > most; then = refuse; says = "At most {most} kg." }
  rule hazard: send {
    when = p.holds == cells; then = refuse; says = "No cells."; documented = false; active = false
  }
  task post(p: parcel) { request = send(p); says = "Send {p}." }
}
"""
ONE_WINDOW = "timeline { window only { serve = 12; test = 8 } }"


def extended(statements):
    """The parcel counter with more statements, or other ones. It has one window unless they say otherwise."""
    timeline = "" if "timeline" in statements else ONE_WINDOW
    return f"{PARCELS}\nscenario desk: parcels {{\n{statements}\n{timeline}\n}}\n"


def desk(folder, statements="", **options):
    (episode,) = episodes_of(write_spec(folder, extended(statements)), **options)
    return episode


def judged(episode):
    """Each task at its place, as a case, and with its true outcome."""
    referee = Referee(World(episode.visible))
    policies = [in_force(episode.hidden, index) for index in range(len(episode.hidden.windows))]
    for placed in episode.stream():
        case = referee.case(placed.task)
        yield placed, case, case.outcome(policies[placed.window])
