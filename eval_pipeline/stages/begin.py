"""Starts an evaluation: afresh, where an earlier one stopped, or from an earlier one's answers."""

from dataclasses import replace
from typing import Any

from eval_pipeline.model.case import Case
from eval_pipeline.model.errors import InputError
from eval_pipeline.model.history import Entry
from eval_pipeline.model.plan import Plan
from eval_pipeline.stages.evaluation import UNFINISHED, Evaluation
from eval_pipeline.stages.planning import (
    EVERYTHING,
    Draft,
    Selection,
    draft,
    plan_of,
    prepare_engines,
    prepare_scoring,
    price_of,
)
from eval_pipeline.store.store import Store
from eval_pipeline.suites.cases import load_cases
from eval_pipeline.suites.suite import Suite

ASKED: dict[str, Any] = {
    **dict.fromkeys(("id", "question", "database", "inputs", "files", "turns", "replies"), True),
    "task": {"repository": {"tree"}},
}
"""The fields of a case that reach an engine."""


def begin(suite: Suite, store: Store, selection: Selection = EVERYTHING, run_key: str | None = None) -> Evaluation:
    drafted = draft(suite, selection)
    prepare_scoring(suite, drafted.cases)
    recorded = prepare_engines(suite, drafted)
    entry = store.create(suite.name, drafted.plan, drafted.case_bodies, run_key)
    store.add_attempts(entry.id, recorded)
    return Evaluation(suite, store, entry, drafted.cases)


def unfinished(suite: Suite, store: Store) -> list[Entry]:
    """Evaluations that hold answers that were paid for, and that no full evaluation has overtaken. Newest first."""
    entries = []
    for entry in store.entries(suite.name, limit=50):
        if entry.state == "finished" and not entry.plan.partial and not entry.plan.rescored_from:
            break
        if entry.state != "finished" and store.calls_made(entry.id):
            entries.append(entry)
    return entries


def resume(suite: Suite, store: Store, selection: Selection = EVERYTHING) -> Evaluation | None:
    """Reopens the newest unfinished evaluation that the suite still fits. None when there is none to resume."""
    if not (entries := unfinished(suite, store)):
        return None
    drafted = draft(suite, selection)
    entry = next((entry for entry in entries if not _changes(entry.plan, drafted.plan)), entries[0])
    _require_same(suite, entry, drafted.plan)
    prepare_scoring(suite, drafted.cases)
    recorded = prepare_engines(suite, drafted)
    evaluation = Evaluation(suite, store, entry, drafted.cases)
    reopen(evaluation)
    store.add_attempts(entry.id, recorded)
    return evaluation


def reopen(evaluation: Evaluation) -> None:
    with evaluation.exclusively():
        evaluation.store.reopen(evaluation.id)
    evaluation.refresh()


def require_unchanged(evaluation: Evaluation) -> None:
    """For a process that joins an open evaluation, which keeps its own snapshot of the cases."""
    suite, plan = evaluation.suite, evaluation.plan
    cells = [cell for cell in suite.cells.values() if cell.name in plan.engines]
    _require_same(suite, evaluation.entry, plan_of(suite, cells, plan.snapshot, plan.partial))


def begin_rescoring(source: Evaluation) -> Evaluation:
    """A new evaluation with today's gold, scorers and gate, on the stored answers to unchanged questions."""
    suite, store, old = source.suite, source.store, source.plan
    asked = {case.id: _asked(case) for case in source.cases}
    dataset = load_cases(suite)
    cases = [case for case in dataset if asked.get(case.id) == _asked(case)]
    if not cases:
        raise InputError(f"{suite.path}: evaluation {source.id} asked none of the dataset's questions")
    partial = old.partial or ["new or changed cases"] * (len(cases) < len(dataset))
    partial = [*partial, *["imported answers"] * source.entry.imported]
    partial += [UNFINISHED] * (source.entry.state != "finished")
    drafted = Draft.of(suite, [], cases, dataset, partial)
    prepare_scoring(suite, drafted.cases, keys=False)
    prices = {name: price_of(suite, cell) for name, cell in suite.cells.items()}
    engines = {name: it.model_copy(update={"price": prices.get(name) or it.price}) for name, it in old.engines.items()}
    changed = {"engines": engines, "repeats": old.repeats, "rescored_from": source.id}
    entry = store.create(suite.name, drafted.plan.model_copy(update=changed), drafted.case_bodies)
    ids = [case.id for case in drafted.cases]
    for start in range(0, len(ids), 1000):
        attempts = store.attempts(source.id, engines, ids[start : start + 1000])
        store.add_attempts(entry.id, [replace(attempt, origin=attempt.origin or source.id) for attempt in attempts])
    return Evaluation(suite, store, entry, drafted.cases)


def _asked(case: Case) -> dict[str, object]:
    return case.model_dump(include=ASKED)


def _changes(then: Plan, now: Plan) -> list[str]:
    changes = then.changes(now, list({**then.engines, **now.engines}))
    changes += ["the repeats changed"] * (then.repeats != now.repeats)
    return changes + ["the gate changed"] * (then.gate != now.gate)


def _require_same(suite: Suite, entry: Entry, now: Plan) -> None:
    if changes := _changes(entry.plan, now):
        options = f" It ran with {' and '.join(entry.plan.partial)}." if entry.plan.partial else ""
        raise InputError(
            f"{suite.path}: evaluation {entry.id} cannot be resumed, because {' and '.join(changes)}.{options} "
            "Undo the change, or run the suite afresh."
        )
