"""Loads pretrained models from the Hugging Face cache, and finishes downloads that were cut short.

The cache is tried first: without a network, the Hub is asked for minutes before it gives up.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

T = TypeVar("T")

CHECKED_FILES = (
    *("model.safetensors", "open_clip_model.safetensors", "config.json"),
    *("preprocessor_config.json", "tokenizer.json", "tokenizer_config.json", "vocab.json"),
)
"""The files of a model whose format shows whether they are whole."""


def hub_model(name: str, saved: dict[str, Any] | None) -> Any:
    """A pretrained model, or an untrained one from its `saved` configuration.

    Only architectures that `transformers` ships are built, so no code comes with the weights.
    """
    if saved is not None:
        # An "implementation" may name a kernel to download.
        plain = {key: value for key, value in saved.items() if "implementation" not in key}
        return AutoModel.from_config(AutoConfig.for_model(**plain), trust_remote_code=False)
    return pretrained(AutoModel, name, dtype="float32")


def require_model(name: str) -> None:
    """Raises if there is no such model, without loading its weights."""
    pretrained(AutoConfig, name)


def pretrained(kind: Any, name: str, **options: Any) -> Any:
    """Calls `kind.from_pretrained` on a Hub id or a folder."""
    return _cache_first(name, lambda **source: kind.from_pretrained(name, **source, **options))


def pretrained_tokenizer(name: str) -> Any:
    """The tokenizer of a Hub id or a folder, with its whole vocabulary."""

    def load(**source: Any) -> Any:
        tokenizer = AutoTokenizer.from_pretrained(name, **source)
        # Without its vocabulary file it still loads, and reads every word as the same unknown.
        if tokenizer.encode("a") == tokenizer.encode("b"):
            raise OSError(f"'{name}' has no vocabulary for its tokenizer")
        return tokenizer

    return _cache_first(name, load)


def replace_damaged_files(repository: str) -> None:
    """Downloads again each cached file that ends too soon. The Hub's client never checks them."""
    for file in CHECKED_FILES:
        path = try_to_load_from_cache(repository, file)
        if isinstance(path, str) and not _is_whole(Path(path)):
            try:
                hf_hub_download(repository, file, force_download=True)
            except (OSError, ValueError) as error:
                raise OSError(f"{path} is cut short, and cannot be downloaded again") from error


def _cache_first(name: str, load: Callable[..., T]) -> T:
    """Loads from the cache alone. If that lacks any file, loads again with the Hub allowed."""
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    if not Path(name).is_dir():
        replace_damaged_files(name)
    try:
        return load(trust_remote_code=False, local_files_only=True)
    except (OSError, TypeError, ValueError):  # Which one depends on the file that is missing.
        return load(trust_remote_code=False, local_files_only=False)


def _is_whole(path: Path) -> bool:
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        else:
            safe_open(path, "pt")
    except (SafetensorError, ValueError):
        return False
    return True
