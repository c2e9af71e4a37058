"""To be written."""

from eval_pipeline.model.settings import Settings


class TraceSource(Settings):
    pass
