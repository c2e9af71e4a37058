"""A stand-in for an OpenAI-compatible endpoint."""

from eval_pipeline_tests.standins.server import StandIn, route


class ChatEndpoint(StandIn):
    def __init__(self, reply):
        """`reply` turns the request's messages into the model's text."""
        super().__init__()
        self.reply = reply

    @route("POST", "/v1/chat/completions")
    def complete(self, call):
        message = {"role": "assistant", "content": self.reply(call.json["messages"])}
        return {
            "choices": [{"message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 30, "completion_tokens": 7},
        }
