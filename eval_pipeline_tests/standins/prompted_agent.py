"""A remote agent that fetches its own prompt from Langfuse. A prompt such as `miss 5` gets five cases wrong."""

import uuid

from eval_pipeline_tests.standins.server import StandIn, route


class PromptedAgent(StandIn):
    def __init__(self, langfuse):
        super().__init__()
        self.langfuse = langfuse
        self.tells = "reply"
        """Where it shows the version: in the `reply`, in its `trace`, or nowhere."""
        self.cached = []
        """The versions with which it answers its next calls, whatever the label says."""

    def engine(self, **prompt):
        return {
            "type": "http",
            "url": f"{self.url}/ask",
            "body": {"case": "{{ case_id }}"},
            "answer": {"text": "text", "prompt_versions": "prompts", "trace_id": "trace"},
            "retries": 0,
            "prompts": {"system": {"langfuse": "sales/agent", "label": "staging", "cache_seconds": 0, **prompt}},
        }

    @route("POST", "/ask")
    def ask(self, call):
        version = self.cached.pop(0) if self.cached else self.langfuse.holder("sales/agent", "staging")
        misses = int(self.langfuse.prompts["sales/agent"][version - 1]["prompt"].split()[1])
        trace_id = uuid.uuid4().hex
        if self.tells == "trace":
            self.langfuse.add_trace(trace_id, "sales/agent", version)
        return {
            "text": "yes" if int(call.json["case"]) >= misses else "no",
            "trace": trace_id,
            "prompts": {"sales/agent": version} if self.tells == "reply" else None,
        }
