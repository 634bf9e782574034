"""CLIP's text tower. It embeds the skills, and with `text.sentence=clip` the instruction too."""

import json
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import open_clip
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from perception.hub import replace_damaged_files
from perception.windows import MOST_TOKENS, Ids, in_windows, joined, side_by_side

LONGEST_WORD = 1000
"""In characters. CLIP's tokenizer takes time that grows with the square of a word's length."""

_tokenizer = cache(open_clip.SimpleTokenizer)


class Clip(NamedTuple):
    tower: nn.Module
    config: dict[str, Any]
    """Plain data, from which `empty_clip` builds the same tower."""

    def sentences(self, texts: Sequence[str]) -> Float[Tensor, "batch clip"]:
        return clip_sentences(self.tower, clip_ids(texts))


def clip_ids(texts: Sequence[str]) -> Ids:
    tokenizer, room = _tokenizer(), MOST_TOKENS - 2

    def windows(text: str) -> list[list[int]]:
        ids = tokenizer.encode(re.sub(rf"\S{{{LONGEST_WORD}}}", r"\g<0> ", text))
        pieces = [ids[start : start + room] for start in range(0, len(ids), room)] or [[]]
        return [[tokenizer.sot_token_id, *piece, tokenizer.eot_token_id] for piece in pieces]

    # Attention is causal, so leaving out CLIP's padding changes nothing but the cost.
    return side_by_side([windows(text) for text in texts])


def clip_sentences(tower: nn.Module, ids: Ids) -> Float[Tensor, "batch clip"]:
    """Embeddings of unit length."""
    windows = in_windows(ids)
    return joined(F.normalize(tower(windows), dim=-1), (windows > 0).sum(-1), len(ids))


def _config(name: str, weights: str) -> dict[str, Any]:
    if (folder := Path(name).expanduser()).is_dir():
        config = json.loads((folder / "open_clip_config.json").read_bytes())["model_cfg"]
    else:
        # The weights decide the activation: OpenAI's load silently into the wrong one.
        known = open_clip.get_pretrained_cfg(name, weights)
        if not known or known.get("quick_gelu", False) != name.endswith("-quickgelu"):
            raise ValueError(
                f"open_clip has no weights '{weights}' for the model '{name}'. "
                "OpenAI's go with the names that end in -quickgelu."
            )
        config = open_clip.get_model_config(name)
    return _own_tokens(config)


def pretrained_clip(name: str, weights: str) -> Clip:
    config = _config(name, weights)
    is_folder = (folder := Path(name).expanduser()).is_dir()
    source = (f"local-dir:{folder}",) if is_folder else (name, weights)
    if not is_folder and (hosted := open_clip.get_pretrained_cfg(name, weights).get("hf_hub")):
        replace_damaged_files(hosted.rpartition("/")[0])
    with no_init_weights():
        model = open_clip.create_model(*source, force_custom_text=True, require_pretrained=True)
    return Clip(model.text.requires_grad_(False).eval(), config)


def empty_clip(config: dict[str, Any]) -> nn.Module:
    no_vision, text = {"layers": 0, "width": 64}, _own_tokens(config)["text_cfg"]
    with no_init_weights():
        quick_gelu = config.get("quick_gelu", False)
        return open_clip.CustomTextCLIP(config["embed_dim"], no_vision, text, quick_gelu).text


def _own_tokens(config: dict[str, Any]) -> dict[str, Any]:
    if model := config["text_cfg"].get("hf_model_name"):
        raise ValueError(f"its text model '{model}' does not read with CLIP's own tokens")
    return config
