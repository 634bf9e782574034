"""Models from `transformers`: downloaded, or rebuilt from a saved configuration."""

from typing import Any

from transformers import AutoConfig, AutoModel
from transformers.utils import logging


def hub_model(name: str, saved: dict[str, Any] | None) -> Any:
    """Only architectures that `transformers` ships are built, so no code comes with the weights."""
    if saved is not None:
        # An "implementation" may name a kernel to download.
        plain = {key: value for key, value in saved.items() if "implementation" not in key}
        return AutoModel.from_config(AutoConfig.for_model(**plain), trust_remote_code=False)
    logging.disable_progress_bar()
    return AutoModel.from_pretrained(name, trust_remote_code=False, dtype="float32")
