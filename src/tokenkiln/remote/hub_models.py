"""A model's or a tokenizer's files, from the Hugging Face hub into the user's own cache."""

import re
from pathlib import Path

from tokenkiln.errors import RecipeError, TransientError

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def fetch_from_hub(key: str, name: str, revision: str | None, patterns: list[str]) -> Path:
    """The folder that holds the matching files. `key` is the recipe's, which gave the name."""
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except (
        errors.HfHubHTTPError,
        errors.LocalEntryNotFoundError,
        errors.HFValidationError,
    ) as error:
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        status = getattr(response, "status_code", None)
        if isinstance(error, errors.HFValidationError) or status in (400, 401, 403, 404):
            raise RecipeError(
                f"The {key} '{name}' is not a file or folder, and the Hugging Face hub doesn't "
                f"offer it{f' at {revision}' if revision else ''}. Check `{key}`; for a "
                "private or gated one, set HF_TOKEN."
            ) from error
        raise TransientError(
            f"Can't reach the Hugging Face hub for the {key} '{name}'. "
            f"Check the network, or set `{key}` to a folder."
        ) from error
