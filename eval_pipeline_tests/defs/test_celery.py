"""Two real Celery workers on Redis, with Dagster's storage and ours on PostgreSQL."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress

import dagster as dg
import psutil
import pytest

from eval_pipeline import build_definitions
from eval_pipeline.stages.answer import answer, answer_shard
from eval_pipeline.stages.begin import begin
from eval_pipeline.store.store import Store
from eval_pipeline.suites.suite import load_suite
from eval_pipeline_tests.conftest import ROOT
from eval_pipeline_tests.scripted import alone, calls, contest

AGENT = """
    import os, pathlib, time
    HERE = pathlib.Path(__file__).parent

    def answer(request):
        name, worker = request.params["name"], os.environ.get("WORKER", "local")
        with (HERE / "calls.log").open("a") as log:
            log.write(f"{name} {request.case_id} {worker}\\n")
        # Each worker waits for the other, which proves that they share the work, and then one gets stuck.
        while worker != "local" and len({line.split()[2] for line in (HERE / "calls.log").open()}) < 2:
            time.sleep(0.1)
        if worker == "doomed" and int(request.case_id) >= 30:
            time.sleep(600)
        return "no" if int(request.case_id) % (5 if name == "old" else 7) == 0 else "yes"
"""
LAUNCH = f"""
import dagster as dg
from {__name__} import sharded_job
dg.execute_job(dg.reconstructable(sharded_job), dg.DagsterInstance.get())
"""


def sharded_job():
    """Dagster keeps the job that a function returned for the life of the process, so no other test may use this one."""
    return build_definitions(os.environ["EVAL_PIPELINE_SUITES"]).resolve_job_def("sales_evaluate")


def kill(process):
    with suppress(psutil.Error):
        for member in (parent := psutil.Process(process.pid), *parent.children(recursive=True)):
            member.kill()
    process.wait()


def outcome(report):
    timeless = [{key: it[key] for key in it if key != "latency_seconds"} for it in report["results"]]
    checks = [(it["name"], it["verdict"]) for it in report["gate"]["checks"]]
    return timeless, report["comparisons"], report["gate"]["summary"], checks


@pytest.mark.timeout(900)
def test_with_one_worker_killed_a_reexecution_gives_the_report_of_one_process(
    project, postgres_store, redis_url, tmp_path, monkeypatch
):
    pytest.importorskip("dagster_celery", reason="needs the celery extra")
    import redis

    contest(project, shards=2, concurrency=1, timeout_seconds=800)
    project.write("scripted_agent.py", AGENT)
    alone_in_process = project.evaluate()
    (project.folder / "calls.log").unlink()

    broker = redis_url.rpartition("/")[0] + "/7"
    redis.from_url(broker).flushdb()
    shutil.copytree(ROOT / "deploy", tmp_path / "dagster")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "dagster"))
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", postgres_store.replace("postgresql:", "postgresql+psycopg2:"))
    monkeypatch.setenv("EVAL_PIPELINE_BROKER_URL", broker)
    monkeypatch.setenv("EVAL_PIPELINE_SUITES", str(project.path))
    monkeypatch.chdir(ROOT)
    with ExitStack() as stack:
        instance = stack.enter_context(dg.DagsterInstance.get())

        def start(*arguments, **variables):
            process = subprocess.Popen([sys.executable, *arguments], env=os.environ | variables)
            stack.callback(kill, process)
            return process

        def wait_for(condition):
            while not condition():
                assert run.poll() is None
                time.sleep(0.2)

        celery = "-m", "celery", "--app", "eval_pipeline.defs.worker", "worker", "--concurrency", "1", "--hostname"
        doomed, _ = (start(*celery, name, WORKER=name) for name in ("doomed", "survivor"))
        run = start("-c", LAUNCH)
        with Store() as store:
            # The survivor's 30 cases and the first 15 of the other's, for each of two engines.
            wait_for(lambda: len(calls(project)) == 92 and store.calls_made(store.entries("sales")[0].id) == 90)
        kill(doomed)
        kill(run)
        (first,) = instance.get_runs()
        instance.report_run_failed(first)

        options = dg.ReexecutionOptions.from_failure(first.run_id, instance)
        with dg.execute_job(dg.reconstructable(sharded_job), instance, reexecution_options=options) as second:
            assert second.success
        password = redis_url.partition("://:")[2].partition("@")[0]
        assert password not in repr([instance.get_runs(), instance.all_logs(second.run_id)])

    project.cli("report", project.path, "--out", tmp_path / "shared.json")
    shared = json.loads((tmp_path / "shared.json").read_text())
    assert shared["evaluation_id"] != alone_in_process["evaluation_id"]
    assert outcome(shared) == outcome(alone_in_process)
    assert Counter(call.split()[2] for call in calls(project)) == {"doomed": 32, "survivor": 90}


def test_shards_keep_within_the_budget_together(project):
    alone(project, 20, budget={"calls": 11})
    with Store() as store:
        evaluation = begin(load_suite(project.path), store)
        for number in range(3):
            answer_shard(evaluation, number, 3)
        assert len(calls(project)) == 9
        answer(evaluation)
    assert (len(set(calls(project))), len(calls(project)), list(evaluation.entry.stops)) == (11, 11, ["new"])
