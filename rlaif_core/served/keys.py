"""Which key an endpoint gets."""

import os
from urllib.parse import urlsplit

from rlaif_core.errors import InputError


def is_openai(endpoint: str) -> bool:
    url = urlsplit(endpoint)
    return url.scheme == "https" and f".{url.hostname}".endswith(".api.openai.com")


def key_for(endpoint: str, variable: str | None) -> str:
    """The key in the named variable, or none. Only OpenAI gets OPENAI_API_KEY unasked."""
    variable = variable or ("OPENAI_API_KEY" if is_openai(endpoint) else None)
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if key and key.isascii() and key.isprintable():
        return key
    raise InputError(
        f"The environment variable {variable} {'has characters that no key has' if key else 'is not set'}. "
        f"Set it to the key for {endpoint}."
    )
