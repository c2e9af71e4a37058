"""How one engine's settings are laid over another's. A case extends its agent by the same rules."""

from collections.abc import Mapping
from typing import Any

from eval_pipeline.engines.deep.presets import PRESETS

_ADDED_TO = frozenset({"tools", "subagents", "memory", "skills", "case_may_use"})


def extended(base: Mapping[str, Any], extension: Mapping[str, Any]) -> dict[str, Any]:
    """Works on settings as they were written, and leaves what is malformed for validation to find."""
    merged = dict(base)
    if (
        extension.get("model")
        and base.get("type") == "deepagents"
        and _provider(base) not in ("", _provider(extension))
    ):
        # They may hold one provider's key, which must not be sent to another.
        merged.pop("options", None)
    for key, new in extension.items():
        old = merged.get(key)
        if new is None:
            merged.pop(key, None)
        elif key == "system_prompt" and isinstance(old, str) and isinstance(new, str):
            merged[key] = f"{old.rstrip()}\n\n{new}"
        elif key in _ADDED_TO and isinstance(old, list) and isinstance(new, list):
            merged[key] = list({_name(item): item for item in (*old, *new)}.values())
        elif isinstance(old, dict) and isinstance(new, dict):
            merged[key] = old | new
        else:
            merged[key] = new
    return merged


def _name(item: Any) -> str:
    return str(item.get("name") if isinstance(item, dict) else item)


def _provider(settings: Mapping[str, Any]) -> str:
    model = str(settings.get("model") or "")
    return PRESETS.get(model, model).partition(":")[0]
