"""What each released version stored still opens, whole. The files in formats/ never change."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from eval_pipeline.store.tables import REVISION

FORMATS = Path(__file__).parent / "formats"


def test_the_current_format_has_its_sample():
    assert (FORMATS / REVISION).is_dir()


@pytest.mark.parametrize("way", ["store", "export"])
@pytest.mark.parametrize("sample", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_an_evaluation_opens(project, home, sample, way):
    shutil.copytree(sample, project.folder, dirs_exist_ok=True)
    home.mkdir()
    scripts = {project.folder / "shop.sqlite": "shop.sql"} | (
        {home / "store.sqlite": "store.sql"} if way == "store" else {}
    )
    for path, script in scripts.items():
        with closing(sqlite3.connect(path)) as database:
            database.executescript((sample / script).read_text())
    then = json.loads((sample / "report.json").read_text())
    if way == "export":
        assert project.cli("import", sample / "export").exit_code == 0
    else:
        assert (
            f"candidate is released, on evaluation {then['evaluation_id']}"
            in project.cli("release", "status", project.path).stdout
        )

    def report(*options):
        out = project.folder / "now.json"
        assert (
            project.cli("report", project.path, "--evaluation", then["evaluation_id"], "--out", out, *options).exit_code
            == 0
        )
        return json.loads(out.read_text())

    now = report()
    assert [{key: new[key] for key in old} for old, new in zip(then["results"], now["results"], strict=True)] == then[
        "results"
    ]
    assert now["gate"]["summary"] == then["gate"]["summary"]
    assert "kettle" in project.cli("show", project.path, "unsold", "--evaluation", then["evaluation_id"]).stdout
    assert [it["status"] for it in report("--rescore")["results"]] == [it["status"] for it in then["results"]]
