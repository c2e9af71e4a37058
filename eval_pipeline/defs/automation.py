"""To be written."""

import dagster as dg

from eval_pipeline.defs.keys import Keys
from eval_pipeline.defs.session import Session


def automation(session: Session, keys: Keys) -> dg.Definitions:
    return dg.Definitions()
