"""Two toy agents that go by keywords. Put calls to your own in their place."""

from eval_pipeline import Request


def legacy(request: Request) -> str:
    table = "sale" if "sales" in request.question else "product"
    selected = "count(*)" if request.question.startswith("How many") else "name"
    return f"SELECT {selected} FROM {table}"


def candidate(request: Request) -> str:
    for category in ("kitchen", "garden", "office"):
        if category in request.question:
            return f"{legacy(request)} WHERE category = '{category}'"
    return legacy(request)
