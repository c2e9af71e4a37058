"""Runs a command with no shell, a listed environment and bounded output. None of its processes outlives it."""

import contextlib
import marshal
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from eval_pipeline.model.attempt import MAX_ANSWER_BYTES
from eval_pipeline.model.errors import UnavailableError
from eval_pipeline.model.secrets import redact

_INHERITED = ("PATH", "HOME", "USER", "LANG", "LC_ALL", "TMPDIR", "TZ")
_KEEPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")))
_TAIL_BYTES = 64 * 1024
_SECONDS_TO_DIE = 3


def environment_with(listed: Mapping[str, str]) -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ} | dict(listed)


def find_program(name: str, listed: Mapping[str, str], folder: Path) -> str | None:
    path = environment_with(listed).get("PATH", os.defpath)
    found = shutil.which(folder / name if os.sep in name else name, path=path)
    return found and os.path.abspath(found)


@dataclass(frozen=True)
class Exit:
    status: int
    """Negative for a signal."""
    stdout: bytes
    """Empty for a command that is run for its log."""
    log: str
    """The end of stderr, without secrets."""
    timed_out: bool
    overflowed: bool

    @property
    def last_words(self) -> str:
        """Some programs explain a failure on stdout."""
        return (self.log or redact(self.stdout[-_TAIL_BYTES:].decode(errors="replace")).strip())[-1000:]

    def __str__(self) -> str:
        if self.status < 0:
            return f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        return f"exited with status {self.status}"


class Process:
    """One run of a command. `stop` may be called from any thread, at any time."""

    def __init__(self, arguments: Sequence[str], folder: Path, listed: Mapping[str, str]) -> None:
        self._arguments, self._folder, self._listed = list(arguments), folder, listed
        self._stopped_at: float | None = None

    def stop(self) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()

    def run(self, stdin: bytes = b"", *, timeout: float = float("inf"), log_only: bool = False) -> Exit:
        """Raises UnavailableError when the command cannot start. With `log_only`, stdout joins the log."""
        name = self._arguments[0]
        if not (program := find_program(name, self._listed, self._folder)):
            raise UnavailableError(f"the program '{name}' was not found, or is not executable", permanent=True)
        with contextlib.ExitStack() as stack:
            try:
                line, keeper = self._start(stack, stdin, log_only)
                line.sendall(marshal.dumps((program, self._arguments, environment_with(self._listed))))
            except OSError as error:
                raise UnavailableError(f"'{name}' could not be started: {error}") from None
            report, stdout, log, timed_out = self._listen(line, keeper, time.monotonic() + timeout)
        status = marshal.loads(report) if report else -signal.SIGKILL
        if isinstance(status, str):
            raise UnavailableError(f"'{name}' could not be started: {status}", permanent=True)
        text = redact(log.decode(errors="replace")).strip()
        return Exit(status, bytes(stdout), text, timed_out, len(stdout) > MAX_ANSWER_BYTES)

    def _start(
        self, stack: contextlib.ExitStack, stdin: bytes, log_only: bool
    ) -> tuple[socket.socket, "subprocess.Popen[bytes]"]:
        line, far_end = socket.socketpair()
        # Input comes from a file, since a pipe would block us on a command that does not read it.
        with far_end, tempfile.TemporaryFile() as source:
            stack.enter_context(line)
            source.write(stdin)
            source.seek(0)
            keeper = subprocess.Popen(
                [*_KEEPER, str(far_end.fileno())],
                cwd=self._folder,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if log_only else subprocess.PIPE,
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )
        stack.callback(_dismiss, line, keeper)
        return line, keeper

    def _listen(
        self, line: socket.socket, keeper: "subprocess.Popen[bytes]", deadline: float
    ) -> tuple[bytearray, bytearray, bytearray, bool]:
        report, stdout, log, timed_out = bytearray(), bytearray(), bytearray(), False
        with selectors.PollSelector() as selector:
            selector.register(line, selectors.EVENT_READ, report)
            for pipe, received in ((keeper.stdout, stdout if keeper.stderr else log), (keeper.stderr, log)):
                if pipe:
                    selector.register(pipe, selectors.EVENT_READ, received)
            while selector.get_map():
                for key, _ in selector.select(0.05):
                    if chunk := _read(key.fd):
                        key.data.extend(chunk)
                    else:
                        selector.unregister(key.fileobj)
                del log[:-_TAIL_BYTES], stdout[MAX_ANSWER_BYTES + 1 :]
                timed_out |= not report and time.monotonic() > deadline
                if report or timed_out or len(stdout) > MAX_ANSWER_BYTES or line not in selector.get_map():
                    self.stop()
                if self._stopped_at:
                    _hang_up(line)
                    # A process that the keeper cannot reach may hold the pipes open for ever.
                    if time.monotonic() - self._stopped_at > _SECONDS_TO_DIE:
                        break
        return report, stdout, log, timed_out


def _read(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, 1 << 16)
    except ConnectionResetError:
        return b""


def _hang_up(line: socket.socket) -> None:
    with contextlib.suppress(OSError):
        line.shutdown(socket.SHUT_WR)


def _dismiss(line: socket.socket, keeper: "subprocess.Popen[bytes]") -> None:
    _hang_up(line)
    with keeper:
        try:
            keeper.wait(_SECONDS_TO_DIE)
        except subprocess.TimeoutExpired:
            keeper.kill()
