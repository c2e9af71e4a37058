"""Stands in for a model, with no key and no network: `python -m agent_service.scripted_model PORT`.

It speaks OpenAI's chat completions, and says what script.yaml tells it to. It shows the wiring, and measures no model.
"""

import json
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

SCRIPT = yaml.safe_load(Path(__file__).with_name("script.yaml").read_text())


def complete(request: dict[str, Any], script: dict[str, Any]) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": None}
    if isinstance(step := _next_step(request, script), str):
        message["content"] = step
    else:
        ((name, arguments),) = step.items()
        function = {"name": name, "arguments": json.dumps(arguments)}
        message["tool_calls"] = [{"id": uuid.uuid4().hex, "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    return {"id": uuid.uuid4().hex, "object": "chat.completion", "model": request["model"], "choices": [choice]}


def _next_step(request: dict[str, Any], script: dict[str, Any]) -> Any:
    messages, done = request["messages"], 0
    for message in reversed(messages):
        done += message["role"] == "assistant"
        if message["role"] == "user" and message["content"] in script:
            steps = script[message["content"]].get("deep" if request.get("tools") else "legacy", [])
            if done < len(steps):
                reply = json.dumps(messages[-1]["content"])[1:-1]
                return json.loads(json.dumps(steps[done]).replace("{reply}", reply))
            break
    return "My script has nothing for that."


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(complete(request, SCRIPT)).encode())

    def log_message(self, *_: Any) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), _Handler).serve_forever()
