"""When a request that failed is tried again."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from eval_pipeline.model.errors import UnavailableError

if TYPE_CHECKING:
    from tenacity import RetryCallState, Retrying


def may_pass(error: BaseException, longest_wait: float = math.inf) -> bool:
    """Whether trying again can help, without waiting longer than this for a service that asks for it."""
    return isinstance(error, UnavailableError) and not error.permanent and (error.retry_after or 0) <= longest_wait


def asked_wait(state: "RetryCallState") -> float | None:
    """The seconds that the service asked for after the last try, if it did."""
    return getattr(state.outcome and state.outcome.exception(), "retry_after", None)


def retrying(tries: int, wait: Callable[["RetryCallState"], float], longest_wait: float = math.inf) -> "Retrying":
    """Calls a function until it returns, its fault cannot pass or the tries are spent, and then raises that fault."""
    from tenacity import Retrying, retry_if_exception, stop_after_attempt

    passing = retry_if_exception(lambda error: may_pass(error, longest_wait))
    return Retrying(retry=passing, stop=stop_after_attempt(tries), wait=wait, reraise=True)
