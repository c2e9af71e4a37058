"""A request for structured output and its reply, in OpenAI's and in Anthropic's terms."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Completion:
    text: str
    complete: bool
    """False when the model refused or was cut off."""
    input_tokens: int | None
    output_tokens: int | None


class OpenAI:
    base_url = "https://api.openai.com/v1"
    base_url_variable = "OPENAI_BASE_URL"

    def url(self, base_url: str) -> str:
        return f"{base_url.rstrip('/')}/chat/completions"

    def headers(self) -> dict[str, str]:
        return {}

    def body(self, system: str, user: str, schema: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
        return options | {
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": user}],
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "verdict", "strict": True, "schema": schema},
            },
        }

    def read(self, reply: Any) -> Completion:
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        message = choice["message"]
        complete = not message.get("refusal") and choice.get("finish_reason") not in ("length", "content_filter")
        text = message.get("content") or ""
        return Completion(text, complete, usage.get("prompt_tokens"), usage.get("completion_tokens"))


class Anthropic:
    base_url = "https://api.anthropic.com"
    base_url_variable = "ANTHROPIC_BASE_URL"

    def url(self, base_url: str) -> str:
        return f"{base_url.rstrip('/').removesuffix('/v1')}/v1/messages"

    def headers(self) -> dict[str, str]:
        return {"anthropic-version": "2026-10-21"}

    def body(self, system: str, user: str, schema: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
        return {
            "max_tokens": 8192,
            **options,
            "system": system,
            "messages": [{"role": "user", "content": user}],
            "output_config": {**options.get("output_config", {}), "format": {"type": "json_schema", "schema": schema}},
        }

    def read(self, reply: Any) -> Completion:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        usage = reply.get("usage") or {}
        complete = reply.get("stop_reason") == "end_turn"
        return Completion(text, complete, usage.get("input_tokens"), usage.get("output_tokens"))


APIS: dict[str, OpenAI | Anthropic] = {"openai": OpenAI(), "anthropic": Anthropic()}
