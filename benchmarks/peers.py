"""Whole processes, side by side: an async echo agent and an exact-match scorer, on the same JSONL file.

    python -m venv PEERS && PEERS/bin/pip install pydantic-evals inspect-ai
    python benchmarks/peers.py PEERS/bin/python [--cases 1 1000 10000 100000]

Each program must print its accuracy. Times are the best of the repeats, apart from our first run on a new store.
"""

import argparse
import shutil
import sys
from pathlib import Path

from harness import COMMAND, echo_cases, measure, scratch, write_suite

AGENT = "async def answer(request):\n    return request.question\n"
EVALUATE = "import eval_pipeline; print('accuracy', eval_pipeline.evaluate('suite.yaml').engines['echo'].accuracy)"
PYDANTIC_EVALS = """
import json
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

async def echo(question):
    return question

rows = map(json.loads, open("cases.jsonl"))
cases = [Case(name=row["id"], inputs=row["question"], expected_output=row["expected"]) for row in rows]
report = Dataset(name="echo", cases=cases, evaluators=[EqualsExpected()]).evaluate_sync(echo, progress=False)
print("accuracy", report.averages().assertions)
"""
INSPECT = """
from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import exact
from inspect_ai.solver import solver

@solver
def echo():
    async def solve(state, generate):
        state.output = ModelOutput.from_content("echo", state.input_text)
        return state
    return solve

dataset = json_dataset("cases.jsonl", FieldSpec(input="question", target="expected", id="id"))
(log,) = eval(Task(dataset=dataset, solver=echo(), scorer=exact()), model="mockllm/model", display="none")
print("accuracy", log.results.scores[0].metrics["mean"].value)
"""
INSPECT_MOST_CASES = 10_000


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("peers", type=Path, help="the Python that has the peers")
    parser.add_argument("--cases", type=int, nargs="+", default=[1, 1000, 10_000, 100_000])
    arguments = parser.parse_args()
    peers = arguments.peers.absolute()
    for count in arguments.cases:
        with scratch():
            echo_cases(count)
            Path("agent.py").write_text(AGENT)
            write_suite(engines={"echo": {"type": "python", "target": "agent:answer"}})
            programs = {
                "evaluate()": ([sys.executable, "-c", EVALUATE], "accuracy 1.0"),
                "run": ([*COMMAND, "run", "suite.yaml"], "100.0%"),
                "pydantic-evals": ([peers, "-c", PYDANTIC_EVALS], "accuracy 1.0"),
                "Inspect AI": ([peers, "-c", INSPECT], "accuracy 1.0"),
            }
            if count > INSPECT_MOST_CASES:
                del programs["Inspect AI"]
            for name, (command, says) in programs.items():
                if command[0] == sys.executable:
                    shutil.rmtree("home", ignore_errors=True)
                    print(f"{count:>7,} {name + ', first':20}{measure(command, says=says)}", flush=True)
                costs = [measure(command, says=says)]
                while len(costs) < 3 and costs[0].seconds < 8:
                    costs.append(measure(command, says=says))
                print(f"{count:>7,} {name:20}{min(costs)}", flush=True)


if __name__ == "__main__":
    main()
