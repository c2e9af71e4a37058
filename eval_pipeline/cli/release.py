"""eval-pipeline release"""

import time
from typing import TYPE_CHECKING

import typer

from eval_pipeline.cli.options import EvaluationId, SuiteFile

if TYPE_CHECKING:
    from eval_pipeline.model.history import Release

app = typer.Typer(help="Show or change what is rolled out.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def status(suite: SuiteFile) -> None:
    """Show the released engine, and the releases before it."""
    from eval_pipeline.store.store import Store
    from eval_pipeline.suites.suite import load_suite

    loaded = load_suite(suite)
    with Store() as store:
        history = store.releases(loaded.name)
    typer.echo(f"{loaded.name}: {_describe(history[-1] if history else None)}")
    for release in reversed(history):
        moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(release.created_at))
        typer.echo(
            f"  {moment}  {release.action:8}  {release.engine or 'nothing'}  {release.evaluation or ''}".rstrip()
        )


@app.command()
def promote(suite: SuiteFile, evaluation_id: EvaluationId = None) -> None:
    """Release the candidate, if the stored evidence allows it."""
    from eval_pipeline.defs.in_process import materialise
    from eval_pipeline.stages.evaluation import Evaluation
    from eval_pipeline.stages.rollout import newest_full
    from eval_pipeline.store.store import Store
    from eval_pipeline.suites.suite import load_suite

    loaded = load_suite(suite)
    with Store() as store:
        evaluation = Evaluation.stored(loaded, store, evaluation_id) if evaluation_id else newest_full(loaded, store)
        if error := materialise(evaluation, only_rollout=True):
            raise error
        typer.echo(f"{loaded.name}: {_describe(store.current_release(loaded.name))}")


@app.command()
def rollback(suite: SuiteFile) -> None:
    """Return to the release before the current one."""
    from eval_pipeline.stages.rollout import roll_back
    from eval_pipeline.store.store import Store
    from eval_pipeline.suites.suite import load_suite

    loaded = load_suite(suite)
    with Store() as store:
        typer.echo(f"{loaded.name}: {_describe(roll_back(loaded, store))}")


def _describe(release: "Release | None") -> str:
    if release is None or release.engine is None:
        return "nothing is released"
    return f"{release.engine} is released, on evaluation {release.evaluation}"
