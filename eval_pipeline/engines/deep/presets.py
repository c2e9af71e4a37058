"""Current models, by the names that `extends`, `--engine` and EVAL_RUNNER accept."""

PRESETS = {
    "claude-opus-5-6": "anthropic:claude-opus-5-6",
    "claude-sonnet-5-6": "anthropic:claude-sonnet-5-6",
    "claude-haiku-5-5": "anthropic:claude-haiku-5-5",
    "gpt-6.3-astra": "openai:gpt-6.3-astra",
    "gpt-6.2-sol": "openai:gpt-6.2-sol",
    "gpt-6-luna": "openai:gpt-6-luna",
}
