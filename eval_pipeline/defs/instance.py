"""The folder of the Dagster instance."""

import os
import shutil
from pathlib import Path

from eval_pipeline.files.replacing import replacing
from eval_pipeline.model.bundled import bundled
from eval_pipeline.model.home import home


def dagster_home() -> Path:
    """DAGSTER_HOME if it is set, else a folder in our home. One with no settings gets ours, with telemetry off."""
    folder = Path(os.environ.get("DAGSTER_HOME") or home() / "dagster").expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "dagster.yaml").exists():
        with replacing(folder / "dagster.yaml") as draft:
            shutil.copyfile(bundled("dagster.yaml"), draft)
    return folder
