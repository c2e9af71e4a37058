"""The task's tests pass on the answer's change."""

import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from eval_pipeline.code.changes import TestFiles, UnusableChangeError, changed_tree
from eval_pipeline.code.git import GitError, Scratch, scratch
from eval_pipeline.engines.programs.placeholders import fill, names_in
from eval_pipeline.engines.programs.processes import Exit, Process, find_program
from eval_pipeline.model.answer import Answer
from eval_pipeline.model.case import Case
from eval_pipeline.model.errors import InputError, UnavailableError
from eval_pipeline.model.quantities import Concurrency
from eval_pipeline.model.score import Score, Status
from eval_pipeline.model.task import Task
from eval_pipeline.scorers.base import Bench, Judge, Scorer

_OUTPUT_KEPT = 8000


class Tests(Scorer):
    """Runs a repository task's tests on a fresh checkout with the answer's change. They are not sandboxed."""

    needs = "task"

    type: Literal["tests"]
    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """For tasks with no `test_command`. It may hold {workspace} and {config_dir}, and passes by exiting with 0."""
    timeout_seconds: PositiveFloat = 300
    """For tasks with no `test_timeout_seconds`."""
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    """The environment, beside PATH, HOME, USER, LANG, LC_ALL, TMPDIR and TZ."""
    concurrency: Concurrency = 1
    """Tasks whose tests run at once. Raise it if they share no port, file or database."""

    def command_for(self, task: Task) -> tuple[str, ...]:
        return task.test_command or self.command or ()

    def timeout_for(self, task: Task) -> float:
        return task.test_timeout_seconds or self.timeout_seconds

    def require_commands(self, cases: Sequence[Case]) -> dict[str, tuple[str, ...]]:
        """Each task's command, by the id of its case."""
        commands = {case.id: self.command_for(case.task) for case in cases if case.task}
        for name, command in commands.items():
            if not command:
                raise InputError(f"needs a `command`, since the task '{name}' has no test_command")
            used = {found for text in (*command, *self.env.values()) for found in names_in(text)}
            if unknown := used - {"workspace", "config_dir"}:
                raise InputError(f"has the unknown placeholder {{{min(unknown)}}} for the task '{name}'")
        return commands

    def sources(self, folder: Path) -> list[Path]:
        named = [it for it in self.command or () if it.startswith("{config_dir}/")]
        return [path for it in named if (path := Path(fill(it, {"config_dir": folder}))).is_file()]

    def prepare(self, folder: Path, cases: Sequence[Case]) -> None:
        env = {name: fill(value, {"config_dir": folder}) for name, value in self.env.items()}
        for name, (program, *_) in self.require_commands(cases).items():
            in_checkout = ("/" in program and not program.startswith("/")) or names_in(env.get("PATH", ""))
            if not in_checkout and not find_program(program, env, folder):
                raise InputError(f"runs '{program}' for the task '{name}', which was not found or is not executable")

    def probe(self, folder: Path, cases: Sequence[Case]) -> tuple[bool, str] | None:
        """Tries every task, since each has tests of its own."""
        tasks = {case.id: case.task for case in cases if case.task}
        for name, task in tasks.items():
            try:
                with scratch(task.repository.tree) as git:
                    flaw = self._flaw(git, TestFiles(git, task, self.command_for(task), folder), task, folder)
            except (GitError, UnavailableError) as error:
                return False, f"task {name}: {error}"
            if flaw:
                return False, f"task {name}: {flaw.reason}: {flaw.detail['output'][-300:]}"
        return True, f"the tests of {len(tasks)} tasks tell the oracle from no change"

    def threads(self, bench: Bench) -> int:
        return self.concurrency

    def open(self, bench: Bench) -> Judge:
        # The stage takes as many cases at once as its most eager scorer asks for.
        turns = threading.Semaphore(self.concurrency)
        flaws: dict[Task, Score | None] = {}

        def judge(case: Case, answer: Answer) -> Score:
            task = case.task
            assert task, "the scorer applies to tasks only"
            with turns, scratch(task.repository.tree) as git:
                files = TestFiles(git, task, self.command_for(task), bench.folder)
                if task not in flaws:
                    flaws[task] = self._flaw(git, files, task, bench.folder)
                return flaws[task] or self._score(git, files, task, bench.folder, answer)

        return judge

    def _flaw(self, git: Scratch, files: TestFiles, task: Task, folder: Path) -> Score | None:
        """Tests that cannot tell the oracle from no change would say nothing about an answer."""
        ended = self._run(git, files.restored(files.solved), task, folder)
        reason = f"the tests fail on the oracle: the command {self._how(ended, task)}"
        if _passed(ended):
            if task.refactoring or not _passed(ended := self._run(git, files.restored(files.base), task, folder)):
                return None
            reason = "the tests pass with no change; check `test_files`, or mark the task as a `refactoring`"
        return Score(None, reason, status=Status.GOLD_ERROR, detail={"output": ended.log[-_OUTPUT_KEPT:]})

    def _score(self, git: Scratch, files: TestFiles, task: Task, folder: Path, answer: Answer) -> Score:
        try:
            tree = changed_tree(git, files.base, answer)
        except UnusableChangeError as error:
            return Score(0.0, str(error), cause="change_does_not_apply")
        if tree == files.base:
            return Score(0.0, "the agent changed nothing", status=Status.NO_ANSWER, cause="no_change")
        if (tree := files.restored(tree)) == files.restored(files.base):
            return Score(0.0, "the agent changed only test files", cause="only_tests_changed")
        ended = self._run(git, tree, task, folder)
        detail = {"output": ended.log[-_OUTPUT_KEPT:]}
        if _passed(ended):
            return Score(1.0, detail=detail)
        cause = "tests_timed_out" if ended.timed_out else "tests_failed"
        return Score(0.0, f"the test command {self._how(ended, task)}", cause=cause, detail=detail)

    def _run(self, git: Scratch, tree: str, task: Task, folder: Path) -> Exit:
        with tempfile.TemporaryDirectory(prefix="eval-pipeline-", ignore_cleanup_errors=True) as temporary:
            checkout = Path(temporary, "workspace").resolve()
            git.check_out(tree, checkout)
            values = {"workspace": checkout, "config_dir": folder}
            command = [fill(argument, values) for argument in self.command_for(task)]
            env = {name: fill(value, values) for name, value in self.env.items()}
            return Process(log_only=True).run(command, checkout, env, timeout=self.timeout_for(task))

    def _how(self, ended: Exit, task: Task) -> str:
        return f"did not end within {self.timeout_for(task):g} s" if ended.timed_out else str(ended)


def _passed(ended: Exit) -> bool:
    return ended.status == 0 and not ended.timed_out
