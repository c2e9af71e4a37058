"""LangSmith's endpoints for evaluators, and for the rules that attach them to datasets."""

import uuid

from eval_pipeline_tests.standins.langsmith_writes import LangSmithWrites
from eval_pipeline_tests.standins.server import route


class LangSmithEvaluators(LangSmithWrites):
    def __init__(self):
        super().__init__()
        self.evaluators, self.rules = [], []

    @route("GET", "/api/v1/platform/evaluators")
    def list_evaluators(self, call):
        found = [it for it in self.evaluators if call.get("name_contains", "") in it["name"]]
        return {"evaluators": found[int(call.get("offset", 0)) :][:1], "total": len(found)}

    @route("POST", "/api/v1/platform/evaluators")
    def create_evaluator(self, call):
        self.evaluators.append(call.json | {"id": str(uuid.uuid4())})
        return {"evaluator": self.evaluators[-1]}

    @route("PATCH", "/api/v1/platform/evaluators/([^/]+)")
    def update_evaluator(self, call, id_):
        (evaluator,) = (it for it in self.evaluators if it["id"] == id_)
        evaluator |= call.json
        return {"evaluator": evaluator}

    @route("GET", "/api/v2/runs/rules")
    def list_rules(self, call):
        keys = ("dataset_id", "evaluator_id")
        return {"items": [it for it in self.rules if all(call.get(key) in (None, it[key]) for key in keys)]}

    @route("POST", "/api/v1/runs/rules")
    def create_rule(self, call):
        self.rules.append(call.json | {"id": str(uuid.uuid4())})
        return self.rules[-1]
