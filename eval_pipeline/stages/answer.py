"""Gets each engine's answer to each case that has none yet."""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from eval_pipeline.engines.base import Surroundings
from eval_pipeline.engines.recorded import RecordedEngine
from eval_pipeline.model.attempt import Attempt
from eval_pipeline.model.case import Case
from eval_pipeline.stages.answering.budget import Purse
from eval_pipeline.stages.answering.lane import Lane
from eval_pipeline.stages.answering.reuse import request_keys, reusable
from eval_pipeline.stages.answering.runner import run_lanes
from eval_pipeline.stages.evaluation import Evaluation, open_warehouse
from eval_pipeline.store.database import StoreError
from eval_pipeline.suites.matrix import Cell
from eval_pipeline.suites.suite import Suite

if TYPE_CHECKING:
    from eval_pipeline.warehouses.base import Warehouse

STORE_PATIENCE_SECONDS = 15


def surroundings_for(suite: Suite, cell: Cell, warehouse: "Warehouse | None") -> Surroundings:
    return Surroundings(suite.folder, cell.engine.concurrency or suite.settings.concurrency, warehouse, cell.params)


def answer(evaluation: Evaluation, engines: Collection[str] | None = None, cases: list[Case] | None = None) -> None:
    """A case whose gold failed is not asked, since its answer could not be scored."""
    suite, store, plan = evaluation.suite, evaluation.store, evaluation.plan
    if not evaluation.open or plan.rescored_from:
        return
    cells = [suite.cells[name] for name in plan.engines if engines is None or name in engines]
    cells = [cell for cell in cells if not isinstance(cell.engine, RecordedEngine)]
    broken = {case_id for case_id, gold in evaluation.gold.items() if gold.failure}
    cases = [case for case in (evaluation.cases if cases is None else cases) if case.id not in broken]
    if not cells or not cases:
        return
    total = (len(evaluation.cases) - len(broken)) * plan.repeats
    keys: dict[str, dict[tuple[str, int], str]] = {}
    done: Counter[str] = Counter()
    # The answers are paid for and exist nowhere else, so a store that is restarting is worth waiting for.
    patiently = Retrying(
        retry=retry_if_exception_type(StoreError),
        stop=stop_after_delay(STORE_PATIENCE_SECONDS),
        wait=wait_fixed(0.5),
        reraise=True,
    )

    def save(attempts: list[Attempt]) -> None:
        for attempt in attempts:
            attempt.request_key = keys[attempt.engine].get((attempt.case_id, attempt.repeat))
        patiently(store.add_attempts, evaluation.id, attempts)
        done.update(attempt.engine for attempt in attempts)
        for name, count in done.items():
            evaluation.progress(name, count, total)

    with evaluation.exclusively(), open_warehouse(suite) as warehouse:
        stored = store.attempts(evaluation.id, plan.engines, bodies=False)
        purse = _purse(evaluation, stored)
        lanes = []
        for cell in cells:
            answered = {(attempt.case_id, attempt.repeat) for attempt in stored if attempt.engine == cell.name}
            keys[cell.name] = request_keys(cell, plan, cases, warehouse, always=bool(suite.settings.sensors.reuse_for))
            wanted = {slot: key for slot, key in keys[cell.name].items() if slot not in answered}
            done[cell.name] = len(answered)
            reused = list(reusable(store, suite.name, cell, plan, wanted))
            save(reused)
            answered |= {(attempt.case_id, attempt.repeat) for attempt in reused}
            # One repeat after another, so that a case's repeats do not meet the same moment or a warm cache.
            jobs = [(case, n) for n in range(plan.repeats) for case in cases if (case.id, n) not in answered]
            if jobs:
                lanes.append(Lane(cell, plan.engines[cell.name], surroundings_for(suite, cell, warehouse), jobs, purse))
        run_lanes(lanes, save)
    if stops := {lane.name: lane.stop_cause for lane in lanes if lane.stop_cause}:
        store.note_stops(evaluation.id, evaluation.entry.stops | stops)
    evaluation.refresh()


def _purse(evaluation: Evaluation, stored: list[Attempt]) -> Purse:
    own = [attempt for attempt in stored if attempt.calls and not attempt.origin]
    costs = [evaluation.plan.engines[it.engine].cost(it.cost, it.input_tokens, it.output_tokens) for it in own]
    return Purse(evaluation.suite.settings.budget, sum(attempt.calls for attempt in own), sum(filter(None, costs)))
