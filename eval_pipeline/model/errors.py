"""The faults that we report to users, each with the exit status that it earns."""

from eval_pipeline.model.secrets import redact


class EvalPipelineError(Exception):
    """The evaluation could not finish. The message is for the user and needs no traceback."""

    exit_status = 3

    def __str__(self) -> str:
        return redact(super().__str__())


class InputError(EvalPipelineError):
    """A suite, dataset or argument is wrong. The message names the file, the place and the cause."""

    exit_status = 2


class RefusedError(EvalPipelineError):
    """The evidence does not allow a release."""

    exit_status = 1


class UnavailableError(EvalPipelineError):
    """An engine or warehouse could not be reached, which says nothing about the agent's quality.

    `retry_after` is the wait that the service asked for, in seconds. `permanent` marks a fault that trying again
    cannot mend, such as a refused credential.
    """

    def __init__(self, message: str, *, retry_after: float | None = None, permanent: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.permanent = permanent
