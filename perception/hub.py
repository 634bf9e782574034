"""Models from `transformers`: downloaded, or rebuilt from a saved configuration."""

from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModel
from transformers.utils import logging


def has_cached(name: str, file: str) -> bool:
    """If so the Hub is left alone: without a network it is asked for minutes before it gives up."""
    return Path(name).is_dir() or isinstance(try_to_load_from_cache(name, file), str)


def hub_model(name: str, saved: dict[str, Any] | None) -> Any:
    """Only architectures that `transformers` ships are built, so no code comes with the weights."""
    if saved is not None:
        # An "implementation" may name a kernel to download.
        plain = {key: value for key, value in saved.items() if "implementation" not in key}
        return AutoModel.from_config(AutoConfig.for_model(**plain), trust_remote_code=False)
    return pretrained(AutoModel, name, dtype="float32")


def require_model(name: str) -> None:
    """Raises if there is no such model, without loading its weights."""
    pretrained(AutoConfig, name, "config.json")


def pretrained(kind: Any, name: str, file: str = "model.safetensors", **options: Any) -> Any:
    """`kind.from_pretrained`, quietly, and offline if `file` is in the cache."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    offline = has_cached(name, file)
    return kind.from_pretrained(name, trust_remote_code=False, local_files_only=offline, **options)
