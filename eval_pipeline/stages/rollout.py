"""Releases a candidate on stored evidence, or refuses.

Dagster runs a downstream asset past a failed check in several ways, so nothing here relies on having been reached.
"""

import time

from eval_pipeline.model.errors import RefusedError
from eval_pipeline.model.history import Release
from eval_pipeline.stages.evaluation import Evaluation
from eval_pipeline.stages.gate import weigh
from eval_pipeline.stages.gating.evidence import Evidence
from eval_pipeline.stages.planning import draft
from eval_pipeline.store.store import Store
from eval_pipeline.suites.suite import Suite, load_suite


def newest_full(suite: Suite, store: Store) -> Evaluation:
    """What a promotion rests on by default. A partial evaluation is taken only to be refused for what it is."""
    entries = store.entries(suite.name)
    if not entries:
        raise RefusedError(f"not released: the suite '{suite.name}' has no evaluation yet")
    return Evaluation(suite, store, next((entry for entry in entries if not entry.plan.partial), entries[0]))


def promote(evaluation: Evaluation) -> Release:
    if reason := _objection(evaluation):
        raise RefusedError(f"not released: evaluation {evaluation.id} {reason}")
    store, verdict = evaluation.store, evaluation.entry.verdict
    assert verdict
    current = store.current_release(evaluation.entry.suite)
    if current and current.evaluation == evaluation.id:
        return current
    release = Release(time.time(), "promote", verdict.candidate, evaluation.id)
    store.add_release(evaluation.entry.suite, release)
    return release


def roll_back(suite: Suite, store: Store) -> Release:
    """Returns to the release before the current one, or to none."""
    stack: list[Release] = []
    for release in store.releases(suite.name):
        stack = [*stack, release] if release.action == "promote" else stack[:-1]
    if not stack:
        raise RefusedError(f"the suite '{suite.name}' has no release to roll back")
    engine, evaluation = (stack[-2].engine, stack[-2].evaluation) if len(stack) > 1 else (None, None)
    release = Release(time.time(), "rollback", engine, evaluation)
    store.add_release(suite.name, release)
    return release


def _objection(evaluation: Evaluation) -> str | None:
    entry, plan = evaluation.entry, evaluation.plan
    if entry.state != "finished" or entry.verdict is None:
        return "did not finish"
    if plan.partial:
        return f"is partial ({', '.join(plan.partial)})"
    if entry.verdict.verdict != "go":
        return " ".join(
            [f"has the verdict {entry.verdict.verdict}.", *(entry.verdict.reasons or [entry.verdict.summary])]
        )
    # The file as it stands, without what the command line changed.
    suite = load_suite(evaluation.suite.path)
    gate = suite.gate
    if gate is None or (gate.candidate, gate.baseline) != (entry.verdict.candidate, entry.verdict.baseline):
        return "is about other engines than the gate in the suite file names"
    now = draft(suite).plan
    if changes := plan.changes(now, gate.engines) + ["it has fewer repeats"] * (plan.repeats < now.repeats):
        return f"does not describe the suite file as it stands: {' and '.join(changes)}. Run the suite again."
    oldest = min(result.answered_at or entry.created_at for result in evaluation.results[gate.candidate])
    if (age := time.time() - oldest) > suite.settings.rollout.max_age.total_seconds():
        return (
            f"is stale: its answers are {age / 3600:,.0f} hours old, past the rollout's max_age. Run the suite again."
        )
    if later := _later_failure(evaluation, gate.candidate):
        return f"is superseded by evaluation {later}, which did not say go"
    evidence = Evidence.of(Evaluation(suite, evaluation.store, entry, evaluation.cases), gate)
    if reasons := weigh(evidence).reasons:
        return " ".join(["does not pass the gate in the suite file.", *reasons])
    if reasons := weigh(evidence.pooled()).reasons:
        return " ".join(
            [f"says go, but not together with the other evaluations of the same {gate.candidate}.", *reasons]
        )
    return None


def _later_failure(evaluation: Evaluation, candidate: str) -> str | None:
    fingerprint = evaluation.plan.engines[candidate].fingerprint
    for entry in evaluation.store.entries(evaluation.entry.suite, state="finished"):
        if entry.id == evaluation.id:
            break
        verdict = entry.verdict
        engine = verdict and entry.plan.engines.get(verdict.candidate or "")
        if (
            verdict
            and engine
            and engine.fingerprint == fingerprint
            and not entry.plan.partial
            and verdict.verdict != "go"
        ):
            return entry.id
    return None
