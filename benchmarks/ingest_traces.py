"""Measures the CPU time and peak memory of `eval-pipeline ingest` on made-up Langfuse tables.

Each trace has a root, a model call and two SQL calls, and each question is asked twice. Half way through the file
come the roots, so no trace lies in one piece.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def write_export(path: Path, traces: int) -> None:
    with path.open("w") as file:
        for roots in (False, True):
            for number in range(traces):
                file.writelines(json.dumps(row) + "\n" for row in _rows(number, roots))


def _rows(number: int, roots: bool) -> list[dict[str, object]]:
    trace, shop = f"{number:032x}", number // 2
    asked = [{"role": "user", "content": f"What did shop {shop} sell last month?"}]
    common = {"traceId": trace, "startTime": "2026-03-01T09:30:00.000Z", "endTime": "2026-03-01T09:30:04.000Z"}
    if roots:
        rows = [("SPAN", "agent", {"messages": asked}, "It sold 42 things.")]
    else:
        rows = [
            ("GENERATION", "chat", [{"role": "system", "content": "You write SQL. " * 40}, *asked], "Let me look."),
            ("TOOL", "run_sql", {"query": f"SELECT sum(n) FROM sale WHERE shop = {shop}"}, "Error: no such table"),
            ("TOOL", "run_sql", {"query": f"SELECT sum(n) FROM sales WHERE shop = {shop}"}, "[(42,)]"),
        ]
    return [
        common
        | {"id": trace if roots else f"{trace}-{at}", "parentObservationId": None if roots else trace}
        | {"type": kind, "name": name, "input": json.dumps(given), "output": output}
        for at, (kind, name, given, output) in enumerate(rows)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--per-turn", action="store_true")
    options = parser.parse_args()
    for traces in options.traces:
        with tempfile.TemporaryDirectory() as folder:
            export = Path(folder, "export.jsonl")
            write_export(export, traces)
            command = [sys.executable, "-m", "eval_pipeline", "ingest", export, "--out", Path(folder, "cases.jsonl")]
            environment = os.environ | {"EVAL_PIPELINE_HOME": folder}
            child = subprocess.Popen(command + ["--per-turn"] * options.per_turn, env=environment)
            _, status, used = os.wait4(child.pid, 0)
            if status:
                sys.exit("the ingestion failed")
            size, seconds = export.stat().st_size / 1e6, used.ru_utime + used.ru_stime
            print(
                f"{traces:,} traces, {size:,.0f} MB: {seconds:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB of memory"
            )


if __name__ == "__main__":
    main()
