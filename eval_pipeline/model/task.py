"""To be written."""

from pydantic import BaseModel


class Task(BaseModel):
    """A repository to work in."""
