"""To be written."""

import dagster as dg

from eval_pipeline.defs.keys import Keys
from eval_pipeline.defs.session import Session


def trace_assets(session: Session, keys: Keys) -> list[dg.AssetsDefinition]:
    return []
