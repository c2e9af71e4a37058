"""A small repository task, and agents for it that are shell scripts."""

import os
import subprocess

import yaml

ORACLE = """\
--- a/answer.txt
+++ b/answer.txt
@@ -1 +1 @@
-41
+42
"""
FIX = "echo 42 > answer.txt"
CHECK = "grep -qx 42 answer.txt\n"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True)
    return done.stdout.decode().strip()


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A commit")
    return git(folder, "rev-parse", "HEAD")


def write_task(project, name="fix", files=None, **settings):
    """Its repository is a plain folder, whose test passes once answer.txt says 42."""
    contents = {
        "instruction.md": "Make the answer right.\n",
        "oracle.diff": ORACLE,
        "repo/answer.txt": "41\n",
        "repo/tests/check.sh": CHECK,
        "task.yaml": yaml.safe_dump({"test_command": ["sh", "tests/check.sh"]} | settings),
    }
    for path, content in (contents | (files or {})).items():
        project.write(f"tasks/{name}/{path}", content)
    return project.folder / "tasks" / name


def task_suite(project, scorers=("tests",), **agents):
    """Each agent is a shell script, or an engine's settings."""
    engines = {
        name: {"type": "command", "command": ["sh", "-c", agent]} if isinstance(agent, str) else agent
        for name, agent in agents.items()
    }
    return project.suite(dataset="tasks", engines=engines, scorers=list(scorers))


def statuses(report):
    return {result["engine"]: result["status"] for result in report["results"]}
