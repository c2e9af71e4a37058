import pytest

from eval_pipeline import evaluate
from eval_pipeline_tests.scripted import cases

SCRIPT = "</script><script>window.hacked = 1</script><img src=http://127.0.0.1:9/x onerror=hacked=1>"
HOSTILE = f"=1+1; {SCRIPT} [link](http://127.0.0.1:9) | @everyone $x$ [bold red]\x1b[2J\x00 ]]> <!--"
HEBREW = "כמה ערים יש בצפון?"
ROW = "confidential-row"


@pytest.fixture
def hostile(project):
    """Writes a suite whose data is out to get its reader, and returns a function that evaluates it."""
    right, wrong = "SELECT name FROM city WHERE id = 1", "SELECT name FROM city WHERE id > 1"
    questions = {"same": "Both are right?", "fixed": HEBREW, "lost & found #1": HOSTILE, "long": "x" * 200_000}
    dataset = [
        {"id": name, "question": question, "gold_sql": right, "tags": [SCRIPT if name == "long" else "city"]}
        for name, question in questions.items()
    ]
    call = {"id": "1", "type": "function", "function": {"name": "run_sql", "arguments": '{"limit": 5}'}}
    messages = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": ROW + SCRIPT},
    ]
    answers = {
        "old": [{"sql": right}, {"sql": "SELECT absent FROM city"}, {"sql": right}, {"sql": wrong}],
        "new": [
            {"sql": right},
            {"sql": right},
            {"sql": f"{wrong} -- {SCRIPT}", "text": f"It is {ROW}.", "messages": messages, "trace_id": "a/b?c"},
            {"failure": "error", "failure_reason": HOSTILE},
        ],
    }
    for name, lines in answers.items():
        project.write(
            f"{name}.jsonl", [{"id": id, "latency_seconds": 1, **it} for id, it in zip(questions, lines, strict=True)]
        )
    rows = f"(1, 'Alder'), (2, '{ROW}'), (3, '{SCRIPT}'), (4, '{HEBREW}'), (5, hex(zeroblob(50000)))"
    warehouse = project.sqlite(f"CREATE TABLE city (id, name); INSERT INTO city VALUES {rows}")

    def run(**options):
        engines = {name: {"type": "recorded", "path": f"{name}.jsonl"} for name in answers}
        options = {"trace_url": "http://127.0.0.1:9/trace/{trace_id}", **options}
        project.suite(dataset, warehouse=warehouse, engines=engines, gate={"baseline": "old"}, report=options)
        return evaluate(project.path)

    return run


@pytest.fixture
def experiment(project):
    """A two-factor matrix with repeats and costs, evaluated before and after a change of prompt."""
    source = """
        def answer(request):
            size = {"small": 1, "medium": 2, "large": 3}[request.params["model"]]
            right = (int(request.case_id) + request.repeat) % 5 <= size - (request.params["context"] == "none")
            return {"text": "yes" if right else "no", "cost": size / 100}
    """
    project.write("agent.py", source)
    matrix = {"model": ["small", "medium", "large"], "context": ["none", "schema"]}
    engine = {"type": "python", "target": "agent:answer", "matrix": matrix, "prompts": {"system": "prompt.txt"}}
    project.suite(cases(60), engines={"agent": engine}, repeats=2)
    for prompt in ("Be right.", "Be brief."):
        project.write("prompt.txt", prompt)
        report = evaluate(project.path)
    return report
