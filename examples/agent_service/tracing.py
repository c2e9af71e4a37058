"""One Langfuse trace and one prompt for each run."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from langfuse import Langfuse, propagate_attributes
from langfuse.langchain import CallbackHandler

from .contract import ChatReply


@dataclass
class Run:
    prompt: str
    callbacks: list[Any] = field(default_factory=list)


@asynccontextmanager
async def traced(langfuse: Langfuse | None, said: str, reply: ChatReply, built_in_prompt: str) -> AsyncIterator[Run]:
    """Notes the trace and the prompt's version in the reply, which is how an evaluation knows what it measured."""
    if langfuse is None:
        yield Run(built_in_prompt)
        return
    name = f"agent-service-{reply.engine}"
    # Uncached, since the cache serves the old version once more after a label has moved.
    prompt = await asyncio.to_thread(
        langfuse.get_prompt, name, cache_ttl_seconds=0, max_retries=0, fallback=built_in_prompt
    )
    reply.prompt_versions = {name: "built-in" if prompt.is_fallback else str(prompt.version)}
    with (
        langfuse.start_as_current_observation(name="chat_with_agent", as_type="agent", input=said) as span,
        propagate_attributes(session_id=reply.thread_id, tags=[reply.engine]),
    ):
        reply.trace_id = span.trace_id
        yield Run(prompt.prompt, [CallbackHandler()])
        span.update(output=reply.model_dump(exclude_none=True), level="ERROR" if reply.status == "error" else None)
