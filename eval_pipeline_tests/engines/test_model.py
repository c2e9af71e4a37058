import pytest

from eval_pipeline import InputError
from eval_pipeline_tests.standins.chat_endpoint import ChatEndpoint


@pytest.fixture
def endpoint():
    with ChatEndpoint(lambda messages: "Here you are:\n```sql\nSELECT count(*) FROM city\n```") as server:
        yield server


def suite(project, endpoint, case=None, **options):
    engine = {"type": "model", "base_url": f"{endpoint.url}/v1/", "model": "small", **options}
    asked = {"id": 1, "question": "How many {{ cities }}?", "gold_sql": "SELECT 1 AS secret_gold", **(case or {})}
    warehouse = project.sqlite("CREATE TABLE city (name TEXT); INSERT INTO city VALUES ('Alder')")
    project.suite([asked], warehouse=warehouse, engines={"new": engine})


def test_the_default_prompt_has_the_schema_and_the_hints_and_no_gold(project, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-another-host")
    suite(project, endpoint, {"inputs": {"evidence": "A town is no city"}})
    summary = project.evaluate()["engines"]["new"]
    assert (summary["accuracy"], summary["avg_input_tokens"], summary["avg_output_tokens"]) == (1, 30, 7)
    (call,) = endpoint.calls
    (message,) = call.json["messages"]
    for part in ("sqlite", "CREATE TABLE city", "evidence: A town is no city", "How many {{ cities }}?"):
        assert part in message["content"]
    assert b"secret_gold" not in call.body
    assert "Authorization" not in call.headers


def test_prompt_files_options_and_matrix_levels_reach_the_request(project, endpoint, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-1234567890")
    project.write("system.md", "Be {{ tone }}.")
    matrix = {"model": ["large"], "tone": ["terse"], "temperature": [0.5]}
    options = {"temperature": 0, "seed": 1}
    suite(
        project,
        endpoint,
        matrix=matrix,
        options=options,
        api_key="${MY_KEY}",
        prompt="Q: {{ question }}",
        prompts={"system": "system.md"},
    )
    project.evaluate()
    messages = [{"role": "system", "content": "Be terse."}, {"role": "user", "content": "Q: How many {{ cities }}?"}]
    assert endpoint.calls[0].json == {"model": "large", "temperature": 0.5, "seed": 1, "messages": messages}
    assert endpoint.calls[0].headers["Authorization"] == "Bearer sk-1234567890"


def test_earlier_turns_are_sent_as_history(project, endpoint):
    suite(project, endpoint, {"turns": ["Which cities?"]}, prompt="Q: {{ question }}")
    (result,) = project.evaluate()["results"]
    assert [it["content"][:16] for it in endpoint.calls[1].json["messages"]] == [
        "Q: Which cities?",
        "Here you are:\n``",
        "How many {{ citi",
    ]
    assert (result["input_tokens"], result["flags"]) == (60, ["repeats_previous_turn"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": "{{ gold_sql }}"}, "uses 'gold_sql'"),
        ({"prompt": "{% if"}, "not a valid template"),
        ({"model": None}, "needs a `model`"),
    ],
)
def test_a_bad_prompt_is_found_before_any_call(project, endpoint, options, message):
    suite(project, endpoint, **options)
    with pytest.raises(InputError, match=message):
        project.evaluate()
    assert endpoint.calls == []
