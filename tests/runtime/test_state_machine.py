"""Any sequence of run, crash, resume, fork, rejudge and replay keeps the promises of `docs/running.md`.

Hypothesis chooses the commands, the fault that each meets, and the call at which it does. The model of a
run is its recipe: the same run, made in another log where nothing goes wrong, says which requests it needs
and which scores it must reach. The server says what was paid for.

What a crash leaves behind depends on timing, and Hypothesis demands that its choices do not. So rules have
no preconditions, and take numbers that they reduce to the runs and calls that there are.
"""

import os
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from driftlab import runtime
from driftlab.compiler import InputError
from driftlab.eventlog import Log, events
from tests.support.explore import results, sql
from tests.support.metered import QUOTA_SPENT, REJECTED, MeteredServer, reply_number
from tests.support.server import Fault
from tests.support.unbroken import BENCHMARKS, Laboratory, Outcome, Recipe

THOROUGH = bool(os.environ.get("DRIFTLAB_TEST_ALL"))
SETTINGS = settings(
    max_examples=25 if THOROUGH else 2,
    stateful_step_count=10 if THOROUGH else 5,
    phases=[Phase.generate, Phase.shrink] if THOROUGH else [Phase.generate],
    derandomize=True,
    deadline=None,
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
MAX_DEPTH = 2


@dataclass(frozen=True)
class Conditions:
    """What a command meets, once `percent` of the calls that it has to make are made."""

    fault: str
    percent: int
    concurrency: int


CALM = Conditions("none", percent=0, concurrency=3)
# Hypothesis favours the first of each list, and a fault that is listed twice comes twice as often.
FAULTS = ["crash", "rejection", "crash", "spent quota", "no judge", "crash", "bad gateway", "reader", "none"]
CONDITIONS = st.builds(
    Conditions,
    fault=st.sampled_from(FAULTS),
    percent=st.sampled_from([*range(60, 100, 3), *range(0, 60, 3)]),
    concurrency=st.sampled_from([1, 3]),
)
RUN_INDEX = st.sampled_from(range(4))


@dataclass
class Run:
    recipe: Recipe
    logged: Outcome
    """As the log had it when its own last command ended."""
    replies: set
    """The numbers of all replies that the server sent it."""


class Runs(RuleBasedStateMachine):
    def __init__(self, laboratory):
        super().__init__()
        self.lab, self.server = laboratory, laboratory.server
        self.folder = Path(tempfile.mkdtemp(dir=laboratory.folder))
        self.log = self.folder / "runs.db"
        self.copy = None
        self.runs = {}
        self.rows = {"events": [], "inherited": [], "texts": [], "requests": []}

    # Commands

    @initialize(conditions=CONDITIONS)
    def run(self, conditions):
        self.start(Recipe(), None, conditions)

    @rule(index=RUN_INDEX, conditions=CONDITIONS, restart=st.booleans())
    def resume(self, index, conditions, restart):
        """Where all runs are finished, resuming must do nothing, and another run joins them in the log."""
        if unfinished := self.unfinished():
            self.go_on(pick(unfinished, index), conditions, restart)
        else:
            self.go_on(pick(list(self.runs.values()), index), conditions, restart)
            self.start(Recipe(), None, conditions)

    @rule(index=RUN_INDEX, place=st.sampled_from(range(3)), swap=st.booleans(), conditions=CONDITIONS)
    def fork(self, index, place, swap, conditions):
        parent = self.parent(index)
        self.fork_near(parent, self.lab.benchmark.places, place, conditions, model="second" if swap else None)

    @rule(index=RUN_INDEX, place=st.sampled_from(range(2)), conditions=CONDITIONS)
    def change_the_rules_or_the_judge(self, index, place, conditions):
        """Clarify's rules never change, and only it has a judge here."""
        parent, benchmark = self.parent(index), self.lab.benchmark
        if benchmark.changes:
            change = benchmark.changes[parent.recipe.depth]
            self.fork_near(parent, benchmark.change_places, place, conditions, change=change)
        else:
            self.go_on(parent, CALM)
            self.start(Recipe(parent.recipe, model="second"), parent, conditions)

    def teardown(self):
        """Whatever has happened, every run can be finished. After a failure, the log is kept as it is."""
        if sys.exception() is None:
            for run in self.unfinished():
                self.go_on(run, CALM)
            self.promises_hold()
            shutil.rmtree(self.folder)

    def unfinished(self):
        return [run for run in self.runs.values() if run.logged.score.status != "finished"]

    def parent(self, index):
        """Counted from the newest, so that forks of forks are common."""
        return pick([run for run in reversed(self.runs.values()) if run.recipe.depth < MAX_DEPTH], index)

    def fork_near(self, parent, places, index, conditions, **changes):
        """Where the parent has not got that far, follow the refusal's advice: fork earlier, or resume it."""
        recipes = [Recipe(parent.recipe, at, **changes) for at in places]
        recipe = pick(recipes, index)
        if not self.has_reached(parent, recipe):
            command = self.lab.command(recipe, self.log, "refused", parent.logged.name, concurrency=1)
            with pytest.raises(InputError, match="has not got that far"):
                self.server.call(command)
            if earlier := [each for each in recipes if self.has_reached(parent, each)]:
                recipe = earlier[-1]
            else:
                self.go_on(parent, CALM)
        self.start(recipe, parent, conditions)

    def start(self, recipe, parent, conditions):
        name, parent_name, inherited = f"run{len(self.runs)}", None, []
        if parent:
            parent_name, calls = parent.logged.name, parent.logged.of_type(events.Called)
            inherited = [call for call in calls if self.lab.is_inherited(recipe, call)]
        command = self.lab.command(recipe, self.log, name, parent_name, conditions.concurrency)
        logged, bill = self.execute(command, name, recipe, inherited, conditions)
        self.runs[name] = Run(recipe, logged, set(bill.replies))

        # The unbroken run is a fork too, so what a fork owes its parent is checked against the parent.
        paid_places = {(call.episode, call.place) for call in logged.own_calls}
        assert not paid_places & {(call.episode, call.place) for call in inherited}
        assert {call.id for call in inherited} == {
            call.id for call in logged.of_type(events.Called) if call.run != name
        }
        if parent and recipe.change is None:  # both models follow one script
            assert results(self.lab.unbroken(recipe).score) == results(self.lab.unbroken(parent.recipe).score)

    def go_on(self, run, conditions, restart=False):
        name = run.logged.name
        options = {"concurrency": conditions.concurrency, "restart_unfinished": restart}
        command = partial(runtime.resume, self.log, name, **options)
        recorded = run.logged.of_type(events.Called)
        run.logged, bill = self.execute(command, name, run.recipe, recorded, conditions)
        run.replies.update(bill.replies)

    def has_reached(self, parent, recipe):
        """Whether each task that begins before the fork's place is finished, or has got to that place."""
        needed = self.lab.unbroken(parent.recipe).of_type(events.Observed)
        unready = {(turn.episode, turn.task) for turn in needed if self.lab.is_inherited(recipe, turn)}
        restarts = {(e.run, e.episode, e.task): e.id for e in parent.logged.of_type(events.Restarted)}
        for turn in parent.logged.of_type(events.Observed):
            is_superseded = turn.id < restarts.get((turn.run, turn.episode, turn.task), 0)
            if not is_superseded and not self.lab.is_inherited(recipe, turn):
                unready.discard((turn.episode, turn.task))
        return unready <= parent.logged.judgements.keys()

    # What holds of each command

    def execute(self, command, name, recipe, recorded, conditions):
        """Carry out a command on the run `name`, which has the calls `recorded` already."""
        needed = self.lab.unbroken(recipe).requests - self.lab.requests(map(reply_number, recorded))
        fault = conditions.fault if needed else "none"
        at = needed.total() * conditions.percent // 100
        print(f"{name}, {recipe}: {needed.total()} calls to make; fault at call {at}: {fault}")

        if fault == "crash":
            bill = self.server.crash(command, at)
        else:
            bill = self.server.call(command, partial(self.disturb, fault, at))
        self.copy_log()
        logged = self.lab.read(self.copy, name)

        repeated = self.lab.requests(bill.replies) - needed
        assert repeated.total() == 0, (
            "a recorded call was made again, or one that an unbroken run does not make"
        )
        lost = set(bill.replies) - set(map(reply_number, logged.own_calls))
        assert len(lost) <= self.may_lose(fault, conditions), "replies were paid for and not recorded"
        self.check_ending(logged, fault, bill)
        return logged, bill

    def disturb(self, fault, at, attempt, seen):
        if fault == "spent quota" and attempt >= at:
            return QUOTA_SPENT
        if fault == "rejection" and attempt in (at, at + 2):
            return REJECTED
        if fault == "no judge" and attempt >= at and not seen.tools:  # nor a responder, nor a method's model
            return REJECTED
        if fault == "bad gateway" and attempt == at:
            return Fault.SERVER_ERROR
        if fault == "reader" and attempt == at:
            assert_no_difference(self.log)
        return None

    def may_lose(self, fault, conditions):
        """Each task has at most one call in flight, and so has a method. One of them set off the crash."""
        if fault != "crash":
            return 0
        methods = 1 if "method" in self.lab.benchmark.options else 0
        return conditions.concurrency + methods - 1

    def check_ending(self, logged, fault, bill):
        score = logged.score
        stops = fault in ("crash", "spent quota") or REJECTED in bill.failures
        assert score.status == ("incomplete" if stops else "finished")
        assert ("credit" in (score.stopped or "")) == (fault == "spent quota")
        assert len(score.errors) == bill.failures.count(REJECTED)
        if score.coverage.unit == "tasks":
            errored = [error for error in score.errors if "/test/" in error.place]
        else:
            errored = {error.episode for error in score.errors}
        assert score.coverage.errored == len(errored)

    def copy_log(self):
        """Checks read a copy, since a reader tidies up after a crash, and the next command should have to."""
        self.copy = Path(tempfile.mkdtemp(dir=self.folder)) / self.log.name
        for path in (self.log, self.log.with_name("runs.db-wal")):
            if path.exists():
                shutil.copy(path, self.copy.parent)

    # What holds at all times

    @invariant()
    def promises_hold(self):
        self.the_log_only_grows()
        self.a_command_alters_no_other_run()
        self.replay_finds_no_difference_and_makes_no_call()
        self.only_the_agents_own_play_is_scored()
        self.the_coverage_shows_all_that_is_not_scored()
        self.usage_is_what_the_run_itself_paid_for()
        self.a_finished_run_equals_an_unbroken_one()

    def the_log_only_grows(self):
        for table, before in self.rows.items():
            self.rows[table] = sql(self.copy, f"SELECT * FROM {table} ORDER BY rowid")
            assert self.rows[table][: len(before)] == before

    def a_command_alters_no_other_run(self):
        with Log(self.copy) as log:
            assert log.names() == list(self.runs)
        for name, run in self.runs.items():
            assert self.lab.read(self.copy, name) == run.logged

    def replay_finds_no_difference_and_makes_no_call(self):
        assert self.server.call(partial(assert_no_difference, self.copy)).attempts == 0

    def only_the_agents_own_play_is_scored(self):
        for run in self.runs.values():
            unbroken, judgements = self.lab.unbroken(run.recipe), run.logged.judgements
            assert judgements == {task: unbroken.judgements[task] for task in judgements}
            assert len(run.logged.of_type(events.Judged)) == len(judgements)

    def the_coverage_shows_all_that_is_not_scored(self):
        for run in self.runs.values():
            unbroken, coverage = self.lab.unbroken(run.recipe), run.logged.score.coverage
            missing = unbroken.judgements.keys() - run.logged.judgements.keys()
            if coverage.unit == "tasks":
                unscored = {task for _, task in missing if "/test/" in task}
            else:
                unscored = {episode for episode, _ in missing}
            assert coverage.planned == unbroken.score.coverage.planned
            assert coverage.errored + coverage.pending == coverage.planned - coverage.scored == len(unscored)

    def usage_is_what_the_run_itself_paid_for(self):
        for run in self.runs.values():
            numbers, usage = Counter(map(reply_number, run.logged.own_calls)), run.logged.score.usage
            assert numbers <= Counter(run.replies)
            assert usage.calls == len(numbers)
            assert usage.cost == pytest.approx(sum(self.server.sales[n].cost for n in numbers), rel=1e-9)

    def a_finished_run_equals_an_unbroken_one(self):
        for run in self.runs.values():
            unbroken, logged = self.lab.unbroken(run.recipe), run.logged
            if logged.score.status == "finished":
                assert results(logged.score) == results(unbroken.score)
                assert logged.requests == unbroken.requests
                if run.recipe.parent is None:  # a fork also pays for a method's call that its parent had not
                    assert logged.score.usage.cost == unbroken.score.usage.cost


def pick(choices, index):
    return choices[index % len(choices)]


def assert_no_difference(log):
    assert {replayed.difference for replayed in runtime.replay(log)} == {None}


@pytest.fixture(scope="module", params=BENCHMARKS)
def laboratory(request, tmp_path_factory):
    benchmark = BENCHMARKS[request.param]
    with MeteredServer(benchmark.script) as server:
        yield Laboratory(benchmark, tmp_path_factory.mktemp(request.param), server)


@pytest.mark.timeout(1800 if THOROUGH else 240)
def test_any_sequence_of_commands_and_faults_keeps_the_promises(laboratory, request):
    machine = seed(request.node.name)(partial(Runs, laboratory))  # other sequences for each protocol
    run_state_machine_as_test(machine, settings=SETTINGS)


def test_a_sequence_with_every_command_and_fault_keeps_the_promises(laboratory):
    """A few generated sequences may miss any one of them, and which they miss varies with Hypothesis."""
    runs = Runs(laboratory)
    for step in (
        partial(runs.run, Conditions("crash", percent=45, concurrency=1)),
        partial(runs.resume, 0, Conditions("rejection", percent=50, concurrency=3), restart=False),
        partial(runs.fork, 0, place=1, swap=False, conditions=Conditions("spent quota", 40, 3)),
        partial(runs.resume, 1, Conditions("crash", percent=50, concurrency=3), restart=True),
        partial(runs.change_the_rules_or_the_judge, 0, place=0, conditions=Conditions("bad gateway", 0, 1)),
        partial(runs.resume, 0, Conditions("reader", percent=50, concurrency=3), restart=False),
        partial(runs.run, Conditions("no judge", percent=30, concurrency=3)),
    ):
        step()
        runs.promises_hold()
    runs.teardown()
