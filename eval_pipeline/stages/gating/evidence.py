"""The results that a gate looks at."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from eval_pipeline.model.case import Case
from eval_pipeline.model.history import Entry
from eval_pipeline.model.result import Result
from eval_pipeline.model.score import Status
from eval_pipeline.model.verdict import Decision
from eval_pipeline.stages.evaluation import UNFINISHED, Evaluation, answered_in, case_means
from eval_pipeline.stages.gating.prompts import in_doubt
from eval_pipeline.suites.gate import Gate

_LABELS = {"tags", "metadata", "gold_source"}


@dataclass(frozen=True)
class Evidence:
    """The two engines' results on trusted cases."""

    evaluation: Evaluation
    gate: Gate
    candidate: list[Result]
    baseline: list[Result]

    @classmethod
    def of(cls, evaluation: Evaluation, gate: Gate) -> "Evidence":
        unverified = {case.id for case in evaluation.cases if case.gold_source and case.unverified}

        def trusted(engine: str | None) -> list[Result]:
            results = evaluation.results.get(engine or "", [])
            return [it for it in results if it.status is not Status.NO_GOLD and it.case_id not in unverified]

        return cls(evaluation, gate, trusted(gate.candidate), trusted(gate.baseline))

    @cached_property
    def trusted(self) -> set[str]:
        return {result.case_id for result in (*self.candidate, *self.baseline)}

    @cached_property
    def candidate_scores(self) -> dict[str, float]:
        """On the cases that count for both engines."""
        scores = case_means(self.candidate)
        if self.gate.baseline is None:
            return scores
        return {case_id: score for case_id, score in scores.items() if case_id in self.baseline_scores}

    @cached_property
    def baseline_scores(self) -> dict[str, float]:
        return case_means(self.baseline)

    @cached_property
    def worst_case_scores(self) -> dict[str, float]:
        """The candidate's, with zero wherever only it went uncounted. Dodging hard cases must gain nothing."""
        broken = self.evaluation.failed_gold
        cases = self.baseline_scores.keys() if self.gate.baseline else self.trusted - broken
        own = (it for it in self.candidate if it.case_id in cases)
        return case_means(replace(it, score=0.0) if it.score is None else it for it in own)

    @cached_property
    def cut_short(self) -> bool:
        """Whether an early stop left cases unasked."""
        return any(it.status is Status.NOT_ASKED for own in self.evaluation.results.values() for it in own)

    @property
    def falling_short(self) -> Decision:
        """Half a run that a budget or an outage cut short is no ground for saying that the candidate is worse."""
        entry = self.evaluation.entry
        return "inconclusive" if self.gate.candidate in entry.stops or UNFINISHED in entry.plan.partial else "no_go"

    @cached_property
    def released(self) -> dict[str, float] | None:
        """The current release's scores. None when there is none, or too few can be compared."""
        current = self.evaluation.store.current_release(self.evaluation.entry.suite)
        if current is None or current.engine is None or current.evaluation is None:
            return None
        return self.released_scores(current.engine, current.evaluation)

    def pooled(self) -> "Evidence":
        """With the results of every other full evaluation of the same engines on the same cases."""
        return replace(
            self,
            candidate=self._with_others(self.gate.candidate, self.candidate),
            baseline=self._with_others(self.gate.baseline, self.baseline),
        )

    def released_scores(self, engine: str, evaluation_id: str) -> dict[str, float] | None:
        """The released engine's stored scores on today's cases. None when too few can be compared.

        They are those of the release's own answers, rescored if the scorers or the gold have changed: a remote agent
        may have got worse since under the same fingerprint. Only where the questions are new does another run stand in.
        """
        evaluation, store = self.evaluation, self.evaluation.store
        entries = store.entries(evaluation.entry.suite)
        origins = answered_in(entries)
        (release,) = (entry for entry in entries if entry.id == evaluation_id)
        runs = [
            (entry, engine)
            for entry in entries
            if origins[entry.id] is origins[release.id] and entry.plan.scoring == evaluation.plan.scoring
            if entry.state != "running" or entry.id == evaluation.id
        ]
        asked = {(case.id, case.question) for case in store.cases(release.plan.snapshot) if not case.unverified}
        still_asked = sum((case.id, case.question) in asked for case in evaluation.cases if case.id in self.trusted)
        if 2 * still_asked < min(len(asked), len(self.trusted)):
            runs, still_asked = list(self.runs_of(release.plan.engines[engine].fingerprint))[::-1], len(self.trusted)
        for entry, name in runs:
            scores = case_means(self.on_todays_cases(entry, name))
            if (shared := scores.keys() & self.trusted) and 2 * len(shared) >= still_asked:
                return scores
        return None

    def _with_others(self, engine: str | None, own: list[Result]) -> list[Result]:
        plan = self.evaluation.plan
        if engine not in plan.engines:
            return own
        # An answer that was reused or rescored is one piece of evidence, however many evaluations hold it.
        pool = {(it.origin or self.evaluation.id, it.case_id, it.repeat): it for it in own}
        for entry, name in self.runs_of(plan.engines[engine].fingerprint):
            twin = name != engine and engine in entry.plan.engines
            if entry.id != self.evaluation.id and entry.plan.connection == plan.connection and not twin:
                for result in self.on_todays_cases(entry, name):
                    # An outage during another evaluation says nothing about the engine.
                    if result.score is not None and result.case_id in self.trusted:
                        pool.setdefault((result.origin or entry.id, result.case_id, result.repeat), result)
        return list(pool.values())

    def runs_of(self, fingerprint: str) -> Iterator[tuple[Entry, str]]:
        """Full evaluations with today's scorers in which this very engine ran, under any name. Newest first."""
        evaluation = self.evaluation
        for entry in evaluation.store.entries(evaluation.entry.suite):
            scored = entry.state != "running" or entry.id == evaluation.id
            if scored and not entry.plan.partial and entry.plan.scoring == evaluation.plan.scoring:
                names = [name for name, it in entry.plan.engines.items() if it.fingerprint == fingerprint]
                yield from ((entry, name) for name in names if not in_doubt(evaluation.store, entry, name))

    def on_todays_cases(self, entry: Entry, engine: str) -> list[Result]:
        evaluation = self.evaluation
        results = evaluation.store.results(entry, engine)
        if entry.plan.snapshot == evaluation.plan.snapshot:
            return results
        same = unchanged(evaluation.store.cases(entry.plan.snapshot), evaluation.cases)
        return [result for result in results if result.case_id in same]


def unchanged(then: list[Case], now: list[Case]) -> set[str]:
    """The ids of the cases that both have, with the same question and gold. Labels may differ."""
    before = {case.id: case.model_dump(exclude=_LABELS) for case in then}
    return {case.id for case in now if before.get(case.id) == case.model_dump(exclude=_LABELS)}
