"""Writes a suite's repository tasks in the layout of Harbor, which runs agents in containers."""

import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

from eval_pipeline.code.changes import TestFiles
from eval_pipeline.code.git import ATTRIBUTES, GitError, scratch
from eval_pipeline.engines.programs.placeholders import fill, names_in
from eval_pipeline.files.folders import BY_PRODUCTS
from eval_pipeline.model.case import Case
from eval_pipeline.model.errors import InputError
from eval_pipeline.model.secrets import MASK, SECRET_NAME, redact
from eval_pipeline.model.task import Task
from eval_pipeline.scorers.tests import Tests
from eval_pipeline.suites.cases import load_cases
from eval_pipeline.suites.suite import Suite

_WORKDIR = "/app"
_SECONDS_AROUND_TESTS = 120

_DOCKERFILE = """\
FROM {image}
COPY repo {workdir}
WORKDIR {workdir}
RUN git init -q && git add -Af && git -c user.name=base -c user.email=base@localhost commit -qm Base --allow-empty
"""
_SOLVE = """\
#!/bin/bash
exec git apply --whitespace=nowarn "$(dirname "$0")/oracle.diff"
"""
# A failure before the tests writes no reward, which Harbor does not charge to the agent.
_TEST = """\
#!/bin/bash
set -euo pipefail
here=$(dirname "$0")
logs=${{VERIFIER_LOGS:-/logs/verifier}}
scratch=$(mktemp -d)
own() {{ git --git-dir="$scratch" --work-tree=. "$@"; }}

own init -q --template= --object-format={hash}
mkdir "$scratch/info"
cp "$here/attributes" "$here/exclude" "$scratch/info"
own index-pack --stdin < "$here/trees.pack" > /dev/null

# Keep the agent's change, whatever it did to its own repository.
own read-tree {base}
own add --all
own diff-index --cached -p --binary {base} > "$logs/change.diff"

# Put the task's tests in place of the agent's.
own ls-files -z --cached --ignored --exclude-from="$here/test-files" | xargs -0 rm -rf --
own read-tree {tests}
own checkout-index --all --force
rm -rf "$scratch"

if timeout --signal=KILL {seconds:g} {command}; then reward=1; else reward=0; fi
echo $reward > "$logs/reward.txt"
"""


def export_tasks(suite: Suite, out: Path, image: str, setup: list[str]) -> list[str]:
    """Returns the tasks' names. Either all of them are written or none, and nothing is overwritten."""
    cases = [case for case in load_cases(suite) if case.task]
    if not cases:
        raise InputError(f"{suite.path}: its dataset has no repository tasks")
    scorer = next((it for it in suite.settings.scorers if isinstance(it, Tests)), Tests(type="tests"))
    try:
        commands = scorer.require_commands(cases)
    except InputError as error:
        raise InputError(f"{suite.path}: the tests scorer {error}") from None
    for case in cases:
        if not re.fullmatch(r"\w[\w.-]*", case.id):
            raise InputError(f"{suite.path}: the id '{case.id}' cannot name a Harbor task's folder")
        if any("config_dir" in names_in(text) for text in (*commands[case.id], *scorer.env.values())):
            raise InputError(f"{suite.path}: the tests of '{case.id}' use {{config_dir}}, which no container has")
        if any(_is_secret(argument) for argument in commands[case.id]):
            raise InputError(f"{suite.path}: the test command of '{case.id}' holds a secret; move it to `env`")
        if (out / case.id).exists():
            raise InputError(f"{out / case.id}: exists already, and an export overwrites nothing")
    dockerfile = _DOCKERFILE.format(image=image, workdir=_WORKDIR)
    dockerfile += "".join(f"RUN {json.dumps(['sh', '-c', command])}\n" for command in setup)
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=out) as staging:
            for case in cases:
                _write_task(Path(staging, case.id), case, suite, scorer, dockerfile)
            for case in cases:
                shutil.move(Path(staging, case.id), out)
    except (OSError, GitError) as error:
        raise InputError(f"{out}: cannot be written: {error}") from None
    return [case.id for case in cases]


def _write_task(folder: Path, case: Case, suite: Suite, scorer: Tests, dockerfile: str) -> None:
    task = case.task
    assert task
    with scratch(task.repository.tree) as git:
        files = TestFiles(git, task, scorer.command_for(task), suite.folder)
        tests = git.tree_of(files.entries)
        git.write(files.base, folder / "environment" / "repo")
        pack = git.pack(files.base, tests)
    script = _TEST.format(
        hash=git.hash,
        base=files.base,
        tests=tests,
        seconds=scorer.timeout_for(task),
        command=shlex.join(fill(argument, {"workspace": _WORKDIR}) for argument in scorer.command_for(task)),
    )
    contents = {
        "instruction.md": f"{case.question}\n",
        "task.toml": _config(case, task, suite, scorer),
        "environment/Dockerfile": dockerfile,
        "solution/oracle.diff": task.oracle,
        "solution/solve.sh": _SOLVE,
        "tests/test.sh": script,
        "tests/attributes": ATTRIBUTES,
        "tests/exclude": "\n".join(BY_PRODUCTS),
        "tests/test-files": "\n".join(files.patterns),
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode())
        (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    (folder / "tests" / "trees.pack").write_bytes(pack)


def _config(case: Case, task: Task, suite: Suite, scorer: Tests) -> str:
    # Harbor fills ${NAME} from the environment of its own run.
    env = {
        name: f"${{{name}}}" if SECRET_NAME.search(name) or _is_secret(value) else fill(value, {"workspace": _WORKDIR})
        for name, value in scorer.env.items()
    }
    tables: dict[str, dict[str, object]] = {
        "metadata": {"tags": case.tags},
        "agent": {"timeout_sec": suite.settings.timeout_seconds},
        "verifier": {"timeout_sec": scorer.timeout_for(task) + _SECONDS_AROUND_TESTS},
        "verifier.env": {_toml(name): value for name, value in env.items()},
        "environment": {"workdir": _WORKDIR},
    }
    lines = ['schema_version = "1.4"']
    for table, values in tables.items():
        lines += ["", f"[{table}]", *(f"{key} = {_toml(value)}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    """Text, numbers and lists are written in TOML as in JSON."""
    return json.dumps(value, ensure_ascii=False)


def _is_secret(text: str) -> bool:
    return MASK in redact(text)
