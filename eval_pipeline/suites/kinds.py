"""The engine and scorer types that a suite can name."""

from typing import Annotated

from pydantic import Field

from eval_pipeline.engines.model import ModelEngine
from eval_pipeline.engines.python import PythonEngine
from eval_pipeline.engines.recorded import RecordedEngine
from eval_pipeline.scorers.exact import Exact
from eval_pipeline.scorers.execution_accuracy import ExecutionAccuracy
from eval_pipeline.scorers.python import PythonScorer

AnyEngine = Annotated[RecordedEngine | PythonEngine | ModelEngine, Field(discriminator="type")]
AnyScorer = Annotated[ExecutionAccuracy | Exact | PythonScorer, Field(discriminator="type")]
