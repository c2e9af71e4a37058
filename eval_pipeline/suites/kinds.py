"""The engine and scorer types that a suite can name."""

from typing import Annotated, Any

from pydantic import Field

from eval_pipeline.engines.command import CommandEngine
from eval_pipeline.engines.deepagents import DeepAgentsEngine
from eval_pipeline.engines.http import HttpEngine
from eval_pipeline.engines.mcp import McpEngine
from eval_pipeline.engines.model import ModelEngine
from eval_pipeline.engines.python import PythonEngine
from eval_pipeline.engines.recorded import RecordedEngine
from eval_pipeline.scorers.assertions import Assertions
from eval_pipeline.scorers.code_quality import CodeQuality
from eval_pipeline.scorers.exact import Exact
from eval_pipeline.scorers.execution_accuracy import ExecutionAccuracy
from eval_pipeline.scorers.judge import RubricJudge
from eval_pipeline.scorers.python import PythonScorer
from eval_pipeline.scorers.tests import Tests

AnyEngine = Annotated[
    RecordedEngine | PythonEngine | ModelEngine | HttpEngine | McpEngine | CommandEngine | DeepAgentsEngine,
    Field(discriminator="type"),
]
AnyScorer = Annotated[
    ExecutionAccuracy | Exact | Assertions | CodeQuality | Tests | RubricJudge | PythonScorer,
    Field(discriminator="type"),
]


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def lower_types(document: dict[str, Any]) -> None:
    """`type: HTTP` means `type: http`. A `${VARIABLE}` keeps its letters."""
    engines = document.get("engines")
    named = engines.values() if isinstance(engines, dict) else ()
    for part in (*named, *listed(document.get("scorers")), *listed(document.get("traces"))):
        if isinstance(part, dict) and isinstance(kind := part.get("type"), str) and kind.isidentifier():
            part["type"] = kind.lower()
