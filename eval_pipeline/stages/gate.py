"""Reaches an evaluation's verdict, once."""

from eval_pipeline.model.errors import EvalPipelineError
from eval_pipeline.model.score import Status
from eval_pipeline.model.verdict import Decision, Verdict
from eval_pipeline.stages.evaluation import Evaluation
from eval_pipeline.stages.gating.checks import checks_of
from eval_pipeline.stages.gating.evidence import Evidence
from eval_pipeline.stats.paired import compare
from eval_pipeline.stats.summaries import proportion_interval
from eval_pipeline.suites.gate import Gate

_NO_GATE = Verdict(verdict="inconclusive", summary="The suite has no gate, so nothing was decided.")


def decide(evaluation: Evaluation) -> Verdict:
    """Stores the verdict and concludes the evaluation. One that is concluded keeps the verdict that it has."""
    if evaluation.open:
        expected = len(evaluation.cases) * evaluation.plan.repeats
        if any(len(results) < expected for results in evaluation.results.values()):
            raise EvalPipelineError(f"evaluation {evaluation.id} is not scored yet, so it can have no verdict")
        entry = evaluation.entry
        if stops := _unnoted_stops(evaluation):
            entry.stops = stops | entry.stops
            evaluation.store.note_stops(entry.id, entry.stops)
        gate = evaluation.plan.gate
        verdict = weigh(Evidence.of(evaluation, Gate.model_validate(gate))) if gate else _NO_GATE
        evaluation.store.conclude(entry.id, "stopped" if entry.stops else "finished", verdict)
        (evaluation.entry,) = evaluation.store.entries(id=entry.id)
    assert evaluation.entry.verdict
    return evaluation.entry.verdict


def weigh(evidence: Evidence) -> Verdict:
    gate = evidence.gate
    evaluation = evidence.evaluation
    prompted = any(engine.prompts for name, engine in evaluation.plan.engines.items() if name in gate.engines)
    switched_on = checks_of(gate, executes_gold=evaluation.suite.settings.executes_gold, prompted=prompted)
    checks = [check(evidence).named(check.__name__) for check in switched_on]
    decision: Decision
    # Answers that may have come from other prompts say nothing against these.
    confirmed = all(check.passed for check in checks if check.name == "prompts")
    if confirmed and any(check.verdict == "no_go" for check in checks):
        decision, summary = "no_go", f"{gate.candidate} must not ship."
    elif not all(check.passed for check in checks):
        decision, summary = "inconclusive", f"The evidence is not enough to say whether {gate.candidate} may ship."
    else:
        decision, summary = "go", f"{gate.candidate} may ship. {_remaining_risk(evidence)}"
    return Verdict(verdict=decision, summary=summary, candidate=gate.candidate, baseline=gate.baseline, checks=checks)


def shortcoming(evaluation: Evaluation) -> str | None:
    """Why the evaluation counts as failed, whatever its verdict."""
    if stops := evaluation.entry.stops:
        causes = "; ".join(f"{engine} stopped, because {cause}" for engine, cause in stops.items())
        return f"evaluation {evaluation.id} is not finished: {causes}"
    results = [result for results in evaluation.results.values() for result in results]
    if all(result.score is None for result in results):
        first = f": the first case is {results[0].status} ({results[0].reason})" if results else ""
        return f"evaluation {evaluation.id} scored nothing{first}"
    return None


def _unnoted_stops(evaluation: Evaluation) -> dict[str, str]:
    broken = evaluation.failed_gold
    stops = {}
    for name, results in () if evaluation.plan.rescored_from else evaluation.results.items():
        missed = [it for it in results if it.status is Status.UNAVAILABLE and it.case_id not in broken]
        # Scoring can be asked for, from the Dagster UI, before an engine has had all of its cases.
        if any(it.answered_at is None for it in missed):
            stops[name] = "it was not asked every case"
        # Answers that are paid for stay resumable when an outage kept them from being scored.
        unscored = [it for it in missed if it.latency_seconds is not None]
        if len(unscored) > len(results) / 5 and evaluation.plan.engines[name].type != "recorded":
            stops[name] = f"its answers could not be scored: {unscored[0].reason}"
    return stops


def _remaining_risk(evidence: Evidence) -> str:
    scores, baseline = evidence.candidate_scores, evidence.gate.baseline
    if paired := compare(evidence.baseline_scores, scores):
        low = paired.interval[0] * 100
        if low < 0:
            return f"At 95% confidence, it could still be up to {-low:.1f} points worse than {baseline}."
        return f"At 95% confidence, it is no worse than {baseline}, and at least {low:.1f} points better."
    low, _ = proportion_interval(sum(scores.values()) / len(scores), len(scores))
    return f"At 95% confidence, its true score could still be as low as {low:.1%}."
