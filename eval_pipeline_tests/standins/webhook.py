"""A webhook that takes what Slack's incoming webhooks take."""

from eval_pipeline_tests.standins.server import Reply, StandIn, route

PATH = "/services/T0000/B0000/s3cretPartOfTheUrl"


class Webhook(StandIn):
    def __init__(self):
        super().__init__()
        self.messages = []

    @property
    def address(self):
        return self.url + PATH

    @route("POST", PATH)
    def receive(self, call):
        if not call.json.get("text"):
            return Reply(400, b"no_text")
        self.messages.append(call.json)
        return Reply(200, b"ok")
