"""The service's environment variables."""

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from .contract import EngineName


class Settings(BaseModel):
    """Each field is read from AGENT_ and its name in capitals, unless it has an alias."""

    model_config = ConfigDict(alias_generator=lambda name: f"AGENT_{name.upper()}", hide_input_in_errors=True)

    host: str = "127.0.0.1"
    port: int = 8000
    model_url: str
    model: str
    model_key: str = "-"
    warehouse: str = "sample://tpch"
    engine: EngineName | None = None
    suite: str = "agent-service"
    max_steps: PositiveInt = 12
    max_seconds: PositiveFloat = 90
    checkpoint_url: str | None = Field(default=None, alias="DEEP_AGENT_CHECKPOINT_DB_URL")
    redis_url: str | None = Field(default=None, alias="REDIS_URL")
    langfuse_url: str | None = Field(default=None, alias="LANGFUSE_BASE_URL")
    langfuse_public_key: str | None = Field(default=None, alias="LANGFUSE_PUBLIC_KEY")
    langfuse_secret_key: str | None = Field(default=None, alias="LANGFUSE_SECRET_KEY")
