"""The environment of explore, as a state machine.

    probe --probe_batch | request_next_batch--> act --submit_action_batch--> probe of the next batch
                                                 `--at a window's end--> assess --report_factors--^

A calculator call stays in its phase, and so does a first invalid reply. A second one forfeits the phase.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ...compiler.episode import PERFECT
from ...compiler.explore.episode import Case, ExploreEpisode
from ...eventlog.explore import records
from ...eventlog.explore.records import ExploreBriefing, ExploreJudgement, ExploreObservation, Phase
from ...eventlog.messages import Tool
from ...eventlog.records import NOT_ASKED, Action, Fault, FaultKind
from ..core.environment import Environment, TimeStep
from ..replies.arguments import fault_of
from . import tools
from .branch import BranchSchedule, UtilityReports
from .calculator import calculate

_ENDS_PHASE = {
    "probe": ("probe_batch", "request_next_batch"),
    "act": ("submit_action_batch",),
    "assess": ("report_factors",),
}


class ExploreState(Struct, frozen=True):
    batch: int = 1
    phase: Phase = "probe"
    turn: int = 1
    repaired: bool = False
    calculated: bool = False
    probes: tuple[tuple[int, Case], ...] = ()
    """Every accepted probe, with the batch that it came before."""
    results: tuple[records.BatchResult, ...] = ()
    assessments: tuple[records.Assessment, ...] = ()
    faults: tuple[FaultKind, ...] = ()
    held: Fault | None = None
    """The fault that forfeited the last batch. Like its feedback, it is repeated after an assessment."""


Next = TimeStep[ExploreState] | ExploreJudgement


class ExploreEnvironment(Environment[ExploreState]):
    def __init__(self, episode: ExploreEpisode, branch: str, *, append_only: bool = False) -> None:
        self.schedule = BranchSchedule(episode, branch)
        self._visible = episode.visible
        self._reports = UtilityReports(self.schedule)
        self.briefing = self._briefing = _brief(self.schedule)
        if append_only and not self._briefing.keep_cases:  # such a context only appends already
            self.briefing = self._briefing = replace(self._briefing, append_only=True)
        self._actions = tuple(self._briefing.actions)
        self._play_tools = tools.play_tools(self._briefing)
        self._assessment_tools = tools.assessment_tools(self._briefing)

    def start(self) -> TimeStep[ExploreState]:
        return self._begin_batch(ExploreState())

    def step(self, state: ExploreState, action: Action, answer: Any = None) -> Next:
        if state.phase == "assess" and action == NOT_ASKED:
            return self._assess(state, None)
        fault = self._wrong_phase(state, action) or fault_of(action, self._tools(state))
        if fault is None:
            try:
                return self._execute(state, action.tool, action.arguments)
            except tools.InvalidCall as rejected:
                fault = Fault("invalid", str(rejected))
        if state.phase == "probe" and action.tool == "probe_batch" and not action.fault:
            fault = self._probe_faults(state, action)
        state = replace(state, faults=(*state.faults, fault.kind))
        if not state.repaired and not fault.is_final:
            return self._time_step(replace(state, turn=state.turn + 1, repaired=True), fault=fault)
        if state.phase == "probe":
            return self._begin_acting(state, fault=fault)
        if state.phase == "act":
            return self._submit(state, {}, fault)
        return self._assess(state, None)

    def _tools(self, state: ExploreState) -> tuple[Tool, ...]:
        return self._assessment_tools if state.phase == "assess" else self._play_tools

    def _wrong_phase(self, state: ExploreState, action: Action) -> Fault | None:
        offered = [tool.name for tool in self._tools(state)]
        due = [name for name in _ENDS_PHASE[state.phase] if name in offered]
        if action.tool not in offered:
            return None  # `fault_of` reports an unknown tool.
        if action.tool in due or (action.tool == "calculator" and not state.calculated):
            return None
        when = "twice running" if action.tool == "calculator" else "now"
        return Fault("invalid", f"{action.tool} cannot be called {when}. Call {' or '.join(due)}.")

    def _probe_faults(self, state: ExploreState, action: Action) -> Fault:
        tool = next(tool for tool in self._play_tools if tool.name == action.tool)
        return Fault(
            "invalid", tools.probe_faults(action.arguments, tool, self._visible, self._base_cases(state))
        )

    def _execute(self, state: ExploreState, tool: str, arguments: dict[str, Any]) -> Next:
        match tool:
            case "calculator":
                state = replace(state, turn=state.turn + 1, calculated=True)
                return self._time_step(state, calculation=calculate(arguments["expression"]))
            case "probe_batch":
                cases = tools.read_probes(arguments["probes"], self._visible, self._base_cases(state))
                return self._probe(state, cases)
            case "request_next_batch":
                return self._begin_acting(state)
            case "submit_action_batch":
                ids = list(self.schedule.cases(state.batch))
                return self._submit(state, tools.read_choices(arguments["actions"], ids), None)
        return self._assess(state, tools.read_factors(arguments["factors"]))

    def _base_cases(self, state: ExploreState) -> dict[str, Case]:
        """The cases that a probe may start from, by id."""
        finished = range(1, state.batch) if self._briefing.keep_cases else ()
        cases = {name: case for batch in finished for name, case in self.schedule.cases(batch).items()}
        return cases | {_probe_id(index): case for index, (_, case) in enumerate(state.probes)}

    def _probe(self, state: ExploreState, cases: list[Case]) -> Next:
        accepted = range(len(state.probes), len(state.probes) + len(cases))
        state = replace(state, probes=(*state.probes, *((state.batch, case) for case in cases)))
        return self._begin_acting(state, accepted)

    def _begin_acting(
        self, state: ExploreState, accepted: Sequence[int] = (), fault: Fault | None = None
    ) -> TimeStep[ExploreState]:
        """An exploration window ends with the reports that are due, which may be of earlier probes."""
        reported = self._reports.probes(state.probes, state.batch)
        probes = tuple(
            records.Probe(_probe_id(index), self._values(state.probes[index][1]), utilities)
            for index, utilities in reported.items()
        )
        unanswered = tuple(_probe_id(index) for index in accepted if index not in reported)
        return self._enter(state, "act", probes=probes, unanswered=unanswered, fault=fault)

    def _submit(self, state: ExploreState, chosen: dict[str, str], fault: Fault | None) -> Next:
        batch = state.batch
        cases = tuple(
            replace(truth, chosen=self._actions.index(chosen[name])) if name in chosen else truth
            for name, truth in zip(self.schedule.cases(batch), self.schedule.truth(batch), strict=True)
        )
        probes = sum(before == batch for before, _ in state.probes)
        result = records.BatchResult(self.schedule.window(batch), probes, cases)
        state = replace(state, results=(*state.results, result), held=fault)
        if self.schedule.ends_window(batch):
            return self._enter(state, "assess", feedback=self._feedback(state), fault=fault)
        return self._begin_batch(state)

    def _assess(self, state: ExploreState, named: dict[str, records.Direction] | None) -> Next:
        assessment = records.Assessment(named, self.schedule.factors(state.batch))
        state = replace(state, assessments=(*state.assessments, assessment))
        return self._judge(state) if state.batch == self._visible.batches else self._begin_batch(state)

    def _begin_batch(self, state: ExploreState) -> TimeStep[ExploreState]:
        feedback = self._feedback(state) if state.results else None
        phase = "probe" if self._visible.probes else "act"
        return self._enter(
            replace(state, batch=len(state.results) + 1), phase, feedback=feedback, fault=state.held
        )

    def _enter(self, state: ExploreState, phase: Phase, **details: Any) -> TimeStep[ExploreState]:
        return self._time_step(
            replace(state, phase=phase, turn=1, repaired=False, calculated=False), **details
        )

    def _time_step(self, state: ExploreState, **details: Any) -> TimeStep[ExploreState]:
        shown = self.schedule.cases(state.batch) if state.phase == "act" else {}
        cases = tuple(records.Case(name, self._values(case)) for name, case in shown.items())
        notice = self.schedule.notice(state.batch)
        observation = ExploreObservation(
            phase=state.phase, batch=state.batch, opens=state.turn == 1, cases=cases, notice=notice, **details
        )
        place = f"b{state.batch}/{state.phase}/{state.turn}"
        progress = len(state.results) / self._visible.batches
        right = sum(case.chosen == case.best for result in state.results for case in result.cases)
        earned = right / (self._visible.batches * self._visible.cases)
        return TimeStep(
            state, place, observation, self._tools(state), state.phase == "assess", progress, earned
        )

    def _values(self, case: Case) -> dict[str, float]:
        fields = zip(self._visible.fields, case, strict=True)
        return {field.name: int(value) if field.type == "integer" else value for field, value in fields}

    def _feedback(self, state: ExploreState) -> records.Feedback:
        return self._reports.feedback(() if self._briefing.append_only else state.results, len(state.probes))

    def _judge(self, state: ExploreState) -> ExploreJudgement:
        distinct = {(self.schedule.window(batch), case) for batch, case in state.probes}
        faults = Counter[FaultKind](state.faults)
        faults["wrong"] = sum(
            c.chosen not in (None, c.best) for result in state.results for c in result.cases
        )
        return ExploreJudgement(
            faults=dict(+faults),
            actions=self._actions,
            batches=state.results,
            assessments=state.assessments,
            unique_probes=len(distinct),
            reprobes=len(distinct) - len({case for _, case in distinct}),
        )


@cache
def _probe_id(index: int) -> str:
    return f"probe_{index + 1:03d}"


def _brief(schedule: BranchSchedule) -> ExploreBriefing:
    visible, branch, feedback = schedule.visible, schedule.branch, schedule.feedback
    fields = []
    for field in visible.fields:
        info = records.FieldInfo(field.name, field.type, field.about, field.unit)
        if visible.show_ranges:
            info = replace(info, range=(field.low, field.high), typical=field.typical)
        fields.append(info)
    constraints = (f"{c.text} ({c.message})" if c.message else c.text for c in visible.constraints)
    return ExploreBriefing(
        role=visible.role,
        brief=visible.brief,
        fields=tuple(fields),
        actions={action.name: action.about for action in visible.actions},
        constraints=tuple(constraints) if visible.show_ranges else (),
        batches=visible.batches,
        cases=visible.cases,
        probes=visible.probes,
        min_probes=branch.min_probes,
        keep_cases=branch.keep_cases,
        open_ended=visible.open_ended,
        feedback=None
        if feedback == PERFECT
        else records.FeedbackInfo(feedback.noise, feedback.delay, feedback.share),
    )
