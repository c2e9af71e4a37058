"""Sends a dataset, experiments and feedback to LangSmith, and makes sure that they were taken."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from langsmith import Client
from langsmith.schemas import APIFeedbackSource, Dataset, FeedbackCreate
from pydantic_core import to_jsonable_python

from eval_pipeline.model.case import Case
from eval_pipeline.model.errors import EvalPipelineError
from eval_pipeline.tracking.outgoing import Experiment, Item, batches, stable_id
from eval_pipeline.tracking.services import LangSmithService, RejectedError


def upload_dataset(service: LangSmithService, name: str, cases: Sequence[tuple[Case, dict[str, Any]]]) -> Dataset:
    """Adds new cases and updates changed ones, each with its expected output. It removes no example."""
    with service.client() as client:
        dataset = service.call(_dataset, client, name)

        def send() -> None:
            # Reading first makes a second try safe, even when only the answer to the first was lost.
            stored = {it.id: it for it in client.list_examples(dataset_id=dataset.id)}
            new = []
            for case, expected in cases:
                example: dict[str, Any] = {
                    "inputs": _inputs(case),
                    "metadata": {"case_id": case.id, "tags": list(case.tags), "gold_source": case.gold_source},
                }
                if (old := stored.get(id_ := _example_id(dataset, case))) is None:
                    new.append({"id": id_, "reference_outputs": expected, **example})
                    continue
                metadata = {**(old.metadata or {}), **example["metadata"]}
                if (old.inputs, old.outputs or {}, old.metadata) != (example["inputs"], expected, metadata):
                    changed: dict[str, Any] = {"inputs": example["inputs"], "outputs": expected, "metadata": metadata}
                    client.update_example(id_, dataset_id=dataset.id, **changed)
            if new:
                client.create_examples(dataset_id=dataset.id, examples=new)

        service.call(send)
    return dataset


def publish(
    service: LangSmithService, dataset: Dataset, experiment: Experiment, agent_project: str | None
) -> tuple[str, str | None]:
    """Returns what was sent, and the experiment's link."""
    with service.client() as client:
        project = service.call(
            client.create_project,
            experiment.name,
            upsert=True,
            reference_dataset_id=dataset.id,
            metadata=experiment.metadata,
        )
        runs = [_run(experiment, item, project.id, dataset) for item in experiment.items]
        for batch in batches(runs):
            # The SDK's batch_ingest_runs would only log a failure.
            _add(service, client.request_with_retries, "POST", "/runs/batch", json={"post": batch})
        for item in experiment.items:
            run = {"run_id": experiment.id_of(item), "session_id": project.id, "start_time": item.started}
            for name, value in experiment.item_scores(item).items():
                _feedback(service, client, experiment.id_of(item, name), name, value, item.comment, run)
        for name, value in experiment.summary.items():
            _feedback(service, client, stable_id(project.id, name), name, value, None, {"session_id": project.id})
        sent = f"an experiment of {len(runs):,} runs, with feedback"
        if agent_project:
            sent += (
                f", and {_trace_feedback(service, client, experiment, agent_project):,} scores on the agent's traces"
            )
    return sent, dataset.url and f"{dataset.url}/compare?selectedSessions={project.id}"


def _dataset(client: Client, name: str) -> Dataset:
    if not client.has_dataset(dataset_name=name):
        return client.create_dataset(name, description="The cases of an eval-pipeline suite.")
    dataset: Dataset = client.read_dataset(dataset_name=name)
    return dataset


def _inputs(case: Case) -> dict[str, Any]:
    return case.model_dump(mode="json", include={"question", "database", "files"}, exclude_defaults=True)


def _example_id(dataset: Dataset, case: Case) -> uuid.UUID:
    return stable_id(dataset.id, case.id)


def _run(experiment: Experiment, item: Item, project: uuid.UUID, dataset: Dataset) -> Any:
    id_ = experiment.id_of(item)
    metadata = {"status": item.status, "repeat": item.repeat, "agent_trace_id": item.trace_id, **item.figures}
    run = {
        "id": id_,
        "trace_id": id_,
        "dotted_order": f"{item.started:%Y%m%dT%H%M%S%f}Z{id_}",
        "name": experiment.engine,
        "run_type": "chain",
        "session_id": project,
        "reference_example_id": _example_id(dataset, item.case),
        "start_time": item.started,
        "end_time": item.ended,
        "inputs": _inputs(item.case),
        "outputs": item.output | item.work,
        "error": item.comment if item.failed else None,
        "extra": {"metadata": metadata},
    }
    return to_jsonable_python(run)


def _trace_feedback(service: LangSmithService, client: Client, experiment: Experiment, agent_project: str) -> int:
    project = service.call(client.read_project, project_name=agent_project)
    count = 0
    for item, id_, name, value in experiment.trace_scores():
        try:
            run = uuid.UUID(item.trace_id)
        except ValueError:
            raise EvalPipelineError(f"the trace_id of case {item.case.id} is not the id of a LangSmith run") from None
        _feedback(service, client, id_, name, value, item.comment, {"run_id": run, "session_id": project.id})
        count += 1
    return count


def _feedback(
    service: LangSmithService,
    client: Client,
    id_: uuid.UUID,
    key: str,
    score: float,
    comment: str | None,
    target: dict[str, Any],
) -> None:
    """The SDK's create_feedback would log a traceback, with a part of the key, for each failure."""
    # LangSmith keeps four decimals. With the trace's id, it takes feedback on a run that it has yet to process.
    told: dict[str, Any] = {"score": round(score, 4), "comment": comment}
    feedback = FeedbackCreate(
        id=id_, key=key, feedback_source=APIFeedbackSource(), trace_id=target.get("run_id"), **told, **target
    )
    body = feedback.model_dump(mode="json", exclude_none=True)
    if not _add(service, client.request_with_retries, "POST", "/feedback", json=body):
        service.call(client.update_feedback, id_, **told)


def _add(service: LangSmithService, request: Callable[..., Any], *arguments: Any, **options: Any) -> bool:
    """False when it was there already."""
    try:
        service.call(request, *arguments, **options)
    except RejectedError as error:
        if error.status != 409:
            raise
        return False
    return True
