"""To be written."""

from datetime import timedelta

from eval_pipeline.engines.base import Duration
from eval_pipeline.model.settings import Settings


class Rollout(Settings):
    """When an evaluation may be released."""

    max_age: Duration = timedelta(days=7)
    """The age past which answers are too old to release on."""


class Automation(Settings):
    """The keys of a suite about running by itself, publishing and releasing."""

    rollout: Rollout = Rollout()
