"""The base of everything that a suite file configures."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo


class Settings(BaseModel):
    """Immutable options that reject unknown keys. Field docstrings become the JSON schema's descriptions."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


def suite_folder(info: ValidationInfo) -> Path:
    """The folder of the suite file under validation; the working directory when there is no file."""
    return Path((info.context or {}).get("folder", ".")).absolute()


def _beside_suite(path: Path, info: ValidationInfo) -> Path:
    return suite_folder(info) / path.expanduser()


SuitePath = Annotated[Path, AfterValidator(_beside_suite)]
