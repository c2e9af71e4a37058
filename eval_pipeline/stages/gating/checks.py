"""The checks of a gate. Each one says go, no_go, or that the evidence is missing."""

from collections import Counter
from collections.abc import Callable
from statistics import fmean

from eval_pipeline.model.score import FAILED_TO_ANSWER, Status
from eval_pipeline.stages.gating import options
from eval_pipeline.stages.gating.evidence import Evidence
from eval_pipeline.stages.gating.finding import Finding
from eval_pipeline.stages.gating.prompts import confirmations
from eval_pipeline.stats.paired import compare
from eval_pipeline.stats.summaries import TIE, percentile
from eval_pipeline.suites.gate import Gate


def score(evidence: Evidence) -> Finding:
    """The candidate scores above zero and at least the baseline, with the cases that only it missed as losses."""
    gate, scores, worst = evidence.gate, evidence.candidate_scores, evidence.worst_case_scores
    if not scores:
        return Finding("inconclusive", f"No trusted case was counted for {' and '.join(gate.engines)}.")

    def shortfall(own: dict[str, float]) -> str | None:
        mean = fmean(own.values())
        if gate.baseline and mean < (bar := fmean(evidence.baseline_scores[case] for case in own)) - gate.margin - TIE:
            far = f"more than {gate.margin * 100:g} points " if gate.margin else ""
            return f"{mean:.1%}, {far}below the {bar:.1%} of {gate.baseline}"
        if gate.min_score is not None and mean < gate.min_score - TIE:
            return f"{mean:.1%}, below the minimum of {gate.min_score:.1%}"
        return "zero" if mean <= 0 else None

    lost = [case for case, own in worst.items() if own < evidence.baseline_scores.get(case, 0 if gate.baseline else 1)]
    failed = evidence.falling_short
    if short := shortfall(scores):
        return Finding(failed, f"{gate.candidate} scores {short}, on {len(scores):,} trusted cases.", cases=lost)
    if short := shortfall(worst):
        missed = [it.case_id for it in evidence.candidate if it.score is None and it.case_id in worst]
        reason = f"With the {len(set(missed))} cases that only it missed as losses, {gate.candidate} scores {short}."
        return Finding(failed, reason, cases=missed)
    against = f"the minimum of {gate.min_score or 0:.1%}"
    if gate.baseline:
        against = f"the {fmean(evidence.baseline_scores[case] for case in scores):.1%} of {gate.baseline}"
    return Finding("go", f"{gate.candidate} scores {fmean(scores.values()):.1%}, against {against}.")


def latency(evidence: Evidence) -> Finding:
    """The candidate's 95th percentile of latency, timeouts included, is within the limit."""
    name, limit = evidence.gate.candidate, evidence.gate.p95_seconds or 0
    counted = [it for it in evidence.candidate if it.score is not None and it.case_id in evidence.candidate_scores]
    timed = sorted(((it.latency_seconds, it.case_id) for it in counted if it.latency_seconds is not None), reverse=True)
    untimed = [it.case_id for it in counted if it.latency_seconds is None and it.status is not Status.NO_ANSWER]
    seconds = [latency for latency, _ in timed]
    # The calls that were not timed may have been the fastest or the slowest.
    best, worst = (percentile(seconds + [guess] * len(untimed), 0.95) for guess in (0, float("inf")))
    if best is not None and best > limit:
        slow = (case for latency, case in timed if latency > limit)
        return Finding("no_go", f"The p95 latency of {name} is {best:.3g} s, above {limit:g} s.", cases=slow)
    if worst is None:
        return Finding("inconclusive", f"The latency of {name} was measured on no trusted case.")
    if worst > limit:
        return Finding(
            "inconclusive",
            f"The latency of {name} was not measured on {len(untimed):,} of {len(counted):,} answers.",
            "Record latency_seconds with each answer, or switch the check off with `p95_seconds: null` in the gate.",
            untimed,
        )
    timeout = evidence.evaluation.plan.engines[name].timeout_seconds
    cut_off = [it.case_id for it in counted if it.status is Status.TIMEOUT and (it.latency_seconds or 0) >= timeout]
    if cut_off and worst >= timeout and len(cut_off) > len(counted) / 20:
        return Finding(
            "inconclusive",
            f"The p95 latency of {name} is unknown: {len(cut_off):,} calls were cut off at {timeout:g} s.",
            f"Raise timeout_seconds above the {limit:g} s of p95_seconds.",
            cut_off,
        )
    return Finding("go", f"The p95 latency of {name} is {worst:.3g} s, within {limit:g} s.")


def release(evidence: Evidence) -> Finding:
    """The candidate is not significantly worse than the current release's stored results."""
    evaluation, name = evidence.evaluation, evidence.gate.candidate
    current = evaluation.store.current_release(evaluation.entry.suite)
    if current is None or current.engine is None or current.evaluation is None:
        return Finding("go", "Nothing is released yet.")
    title = f"the released {current.engine} (evaluation {current.evaluation})"
    released = evidence.released or {}
    if not (paired := compare(released, evidence.candidate_scores)):
        return Finding(
            "inconclusive",
            f"Too few of today's cases and scorers are those of {title}.",
            f"Score its answers again: eval-pipeline report SUITE --rescore --evaluation {current.evaluation}. "
            "If the questions are new, run the released engine on them too.",
        )
    figures = f"{paired.difference * 100:+.1f} points on {paired.cases:,} cases"
    if paired.difference < 0 and paired.p_value / 2 < (evidence.gate.release_alpha or 0):
        lost = (case for case, own in evidence.candidate_scores.items() if own < released.get(case, 0))
        return Finding("no_go", f"{name} is worse than {title}: {figures}, p = {paired.p_value / 2:.2g}.", cases=lost)
    return Finding("go", f"{name} is not significantly worse than {title}: {figures}.")


def size(evidence: Evidence) -> Finding:
    """Enough trusted cases count for both engines."""
    evaluation, counted, least = evidence.evaluation, len(evidence.candidate_scores), evidence.gate.min_cases or 0
    if counted >= least:
        return Finding("go", f"{counted:,} trusted cases count, and {least:,} are needed.")
    results = next(iter(evaluation.results.values()))
    no_gold = {result.case_id for result in results if result.status is Status.NO_GOLD}
    unverified = [case.id for case in evaluation.cases if case.unverified and case.id not in no_gold]
    groups = {"have no gold": len(no_gold), "have unverified gold": len(unverified)}
    lacks = " and ".join(f"{count:,} {what}" for what, count in groups.items() if count)
    reason = f"Only {counted:,} trusted cases count, and {least:,} are needed."
    if evidence.cut_short:
        return Finding("inconclusive", reason)
    remedy = "Add cases with gold, or lower min_cases in the gate."
    if unverified:
        remedy = f"Approve or correct the unverified gold: eval-pipeline review SUITE. {remedy}"
    return Finding(
        "inconclusive",
        f"{reason} Of the {len(evaluation.cases):,} cases, {lacks}." if lacks else reason,
        remedy,
        [*unverified, *sorted(no_gold)],
    )


def coverage(evidence: Evidence) -> Finding:
    """The whole suite ran to its end, and few trusted cases went uncounted."""
    entry = evidence.evaluation.entry
    if entry.stops:
        stops = "; ".join(f"{engine} stopped, because {cause}" for engine, cause in entry.stops.items())
        return Finding("inconclusive", f"The run is not finished: {stops}.", "eval-pipeline run SUITE --resume")
    if entry.plan.partial:
        reason = f"The run is partial ({', '.join(entry.plan.partial)})."
        return Finding("inconclusive", reason, "Run the whole suite: eval-pipeline run SUITE")
    if evidence.cut_short:
        reason = "The run stopped early, and a go needs every case."
        return Finding("inconclusive", reason, "To ask them all: eval-pipeline run SUITE --set gate.early_stop=false")
    uncounted = {
        (it.case_id, it.repeat): it.status for it in (*evidence.baseline, *evidence.candidate) if it.score is None
    }
    share = len(uncounted) / (len(evidence.trusted) * entry.plan.repeats or 1)
    statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(uncounted.values()).most_common())
    reason = f"{share:.1%} of trusted cases are uncounted" + (f" ({statuses})" if statuses else "")
    if (limit := evidence.gate.max_uncounted) is None or share <= limit + TIE:
        return Finding("go", f"{reason}.")
    remedy = "eval-pipeline audit SUITE" if Status.GOLD_ERROR in uncounted.values() else "eval-pipeline check SUITE"
    return Finding(
        "inconclusive", f"{reason}, and at most {limit:.0%} may be.", remedy, (case for case, _ in uncounted)
    )


def gold(evidence: Evidence) -> Finding:
    """Few gold results are empty, all NULL or all zero, which almost any query would match."""
    results = {case: it for case, it in evidence.evaluation.gold.items() if case in evidence.candidate_scores}
    vacuous = [case for case, summary in results.items() if summary.vacuous]
    reason = f"{len(vacuous):,} of {len(results):,} gold results are empty, all NULL or all zero"
    limit = evidence.gate.max_vacuous_gold or 0
    if len(vacuous) <= limit * len(results) + TIE:
        return Finding("go", f"{reason}.")
    remedy = "See whether the warehouse has its data: eval-pipeline audit SUITE"
    return Finding("inconclusive", f"{reason}, and at most {limit:.0%} may be.", remedy, vacuous)


def baseline(evidence: Evidence) -> Finding:
    """The baseline works, so that beating it means something."""
    name, limit = evidence.gate.baseline, evidence.gate.max_baseline_failures or 0
    counted = [it for it in evidence.baseline if it.score is not None]
    failed = [it for it in counted if it.status in FAILED_TO_ANSWER]
    reason = f"{name} gave no answer, an error or a timeout on {len(failed):,} of {len(counted):,} calls"
    remedy = "See whether it is up and on the right data: eval-pipeline check SUITE"
    if len(failed) > limit * len(counted) + TIE:
        cases = (it.case_id for it in failed)
        return Finding("inconclusive", f"{reason}, and at most {limit:.0%} may.", remedy, cases)
    if not any(it.score for it in counted):
        reason = f"{name} scores zero, so any candidate beats it." if counted else f"{name} counts on no trusted case."
        return Finding("inconclusive", reason, remedy if evidence.trusted else None)
    return Finding("go", f"{reason}.")


def prompts(evidence: Evidence) -> Finding:
    """The answers came from the prompt versions that the evaluation pinned."""
    evaluation, pinned = evidence.evaluation, []
    for name, found in confirmations(evaluation.store, evaluation.entry).items():
        if name in evidence.gate.engines:
            if found.doubtful:
                return Finding("inconclusive", *found.explain(name), [*found.wrong, *found.silent])
            own = evaluation.plan.engines[name].prompts
            pinned.append(f"{name} used {', '.join(f'{title} at {it.version}' for title, it in own.items())}.")
    return Finding("go", " ".join(pinned) or "No engine that ran names a prompt.")


def checks_of(gate: Gate, *, executes_gold: bool, prompted: bool) -> list[Callable[[Evidence], Finding]]:
    """The checks that are switched on. A function's name is the check's name, and its docstring the description."""
    switches = (
        (options.early_stop, gate.early_stop is not None),
        (score, True),
        (options.non_inferiority, gate.non_inferiority is not None),
        (options.tags, bool(gate.min_score_by_tag)),
        (options.never_regress, gate.never_regress is not None),
        (options.cost, gate.max_cost is not None),
        (options.tokens, gate.max_tokens is not None),
        (latency, gate.p95_seconds is not None),
        (release, gate.release_alpha is not None),
        (size, gate.min_cases is not None),
        (coverage, True),
        (prompts, prompted),
        (gold, gate.max_vacuous_gold is not None and executes_gold),
        (baseline, gate.max_baseline_failures is not None and gate.baseline is not None),
    )
    return [check for check, on in switches if on]
