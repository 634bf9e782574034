"""Frozen language models: CLIP for a whole sentence, a text encoder for its words."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import open_clip
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoTokenizer
from transformers.initialization import no_init_weights

from perception.hub import has_cached, hub_model

MOST_TOKENS = 77
"""CLIP's context."""
MOST_CHARACTERS = 4000
"""Far more than that holds. A longer text would take minutes merely to count its tokens."""


class Language(NamedTuple):
    sentence: Float[Tensor, "batch clip"]
    words: Float[Tensor, "batch tokens channels"]
    is_word: Bool[Tensor, "batch tokens"]


class Tokens(NamedTuple):
    clip_ids: Int[Tensor, "batch length"]
    word_ids: Int[Tensor, "batch tokens"]
    is_word: Bool[Tensor, "batch tokens"]


class TextTooLongError(ValueError):
    pass


class TextEncoder(nn.Module):
    def __init__(
        self, clip: str, clip_weights: str, words: str, saved: dict[str, Any] | None = None
    ) -> None:
        """With `saved`, an earlier encoder's `config`, nothing is downloaded."""
        super().__init__()
        clip_config = saved["clip"] if saved else _clip_config(clip, clip_weights)
        if "hf_model_name" in clip_config["text_cfg"]:
            raise ValueError(f"'{clip}' does not read with CLIP's own tokens")
        self.clip = _empty_clip(clip_config) if saved else _pretrained_clip(clip, clip_weights)
        self.clip_tokenizer = open_clip.SimpleTokenizer()
        model = hub_model(words, saved and saved["words"])
        self.words = model.get_encoder() if model.config.is_encoder_decoder else model
        self.word_tokenizer = (
            Tokenizer.from_str(json.dumps(saved["tokenizer"]))
            if saved
            else _pretrained_tokenizer(words)
        )
        self.word_tokenizer.enable_padding()
        self.word_tokenizer.enable_truncation(MOST_TOKENS)
        self.config = {
            "clip": clip_config,
            "words": model.config.to_dict(),
            "tokenizer": json.loads(self.word_tokenizer.to_str()),
        }
        self.sentence_width, self.word_width = clip_config["embed_dim"], model.config.hidden_size
        self.requires_grad_(False).eval()

    def forward(self, texts: Sequence[str]) -> Language:
        return self.embed(self.tokens(texts))

    def tokens(self, texts: Sequence[str]) -> Tokens:
        clip_ids = self._clip_ids(texts)
        encoded = self.word_tokenizer.encode_batch([" ".join(text.split()) for text in texts])
        ids = torch.tensor([text.ids for text in encoded], device=clip_ids.device)
        mask = torch.tensor([text.attention_mask for text in encoded], device=ids.device)
        return Tokens(clip_ids, ids, mask.bool())

    def embed(self, tokens: Tokens) -> Language:
        words = self.words(input_ids=tokens.word_ids, attention_mask=tokens.is_word.long())
        return Language(self._sentences(tokens.clip_ids), words.last_hidden_state, tokens.is_word)

    def sentences(self, texts: Sequence[str]) -> Float[Tensor, "batch clip"]:
        """CLIP embeddings of unit length."""
        return self._sentences(self._clip_ids(texts))

    def _sentences(self, ids: Int[Tensor, "batch length"]) -> Float[Tensor, "batch clip"]:
        return F.normalize(self.clip(ids), dim=-1)

    def _clip_ids(self, texts: Sequence[str]) -> Int[Tensor, "batch length"]:
        if (longest := max(map(len, texts))) > MOST_CHARACTERS:
            raise TextTooLongError(f"An instruction has {longest} characters. Shorten it.")
        lengths = [len(self.clip_tokenizer.encode(text)) + 2 for text in texts]
        if (longest := max(lengths)) > MOST_TOKENS:
            raise TextTooLongError(
                f"The instruction '{texts[lengths.index(longest)][:40]}...' has {longest} tokens, "
                f"and CLIP reads {MOST_TOKENS}. Shorten it."
            )
        # Attention is causal, so leaving out the padding changes nothing but the cost.
        return self.clip_tokenizer(list(texts), context_length=longest).to(self.words.device)


def _pretrained_tokenizer(name: str) -> Tokenizer:
    options = {"trust_remote_code": False, "local_files_only": has_cached(name, "tokenizer.json")}
    return AutoTokenizer.from_pretrained(name, **options).backend_tokenizer


def _clip_config(name: str, weights: str) -> dict[str, Any]:
    if (folder := Path(name).expanduser()).is_dir():
        return json.loads((folder / "open_clip_config.json").read_bytes())["model_cfg"]
    # The weights decide the activation: OpenAI's load silently into the wrong one.
    known = open_clip.get_pretrained_cfg(name, weights)
    if not known or known.get("quick_gelu", False) != name.endswith("-quickgelu"):
        raise ValueError(
            f"open_clip has no weights '{weights}' for the model '{name}'. "
            "OpenAI's go with the names that end in -quickgelu."
        )
    return open_clip.get_model_config(name)


def _pretrained_clip(name: str, weights: str) -> nn.Module:
    is_folder = (folder := Path(name).expanduser()).is_dir()
    source = (f"local-dir:{folder}",) if is_folder else (name, weights)
    with no_init_weights():
        return open_clip.create_model(*source, force_custom_text=True, require_pretrained=True).text


def _empty_clip(config: dict[str, Any]) -> nn.Module:
    no_vision = {"layers": 0, "width": 64}
    quick_gelu = config.get("quick_gelu", False)
    return open_clip.CustomTextCLIP(
        config["embed_dim"], no_vision, config["text_cfg"], quick_gelu
    ).text
