"""Templates over a request."""

from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING, Any

from eval_pipeline.model.answer import Request

if TYPE_CHECKING:
    from jinja2 import Template
    from jinja2.sandbox import SandboxedEnvironment


@cache
def environment() -> "SandboxedEnvironment":
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    return SandboxedEnvironment(undefined=StrictUndefined)


@cache
def template(source: str) -> "Template":
    return environment().from_string(source)


def variables(request: Request) -> dict[str, Any]:
    """The request's fields, and each param under its own name too."""
    return {**request.params, **{field.name: getattr(request, field.name) for field in fields(request)}}
