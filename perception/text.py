"""Frozen language models: CLIP for a whole sentence, a text encoder for its words.

Neither reads more than `MOST_TOKENS` at once, so a longer instruction is read in windows of that
size. Its word tokens are those of all windows, and its sentence embedding is their weighted mean.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import open_clip
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from perception.hub import hub_model, pretrained_tokenizer, replace_damaged_files

MOST_TOKENS = 77
"""The tokens in one window, which is CLIP's context."""
LONGEST_WORD = 1000
"""In characters. CLIP's tokenizer takes time that grows with the square of a word's length."""


class Language(NamedTuple):
    """An instruction as the policy takes it: one sentence embedding, and one for each token."""

    sentence: Float[Tensor, "batch clip"]
    words: Float[Tensor, "batch tokens channels"]
    is_word: Bool[Tensor, "batch tokens"]
    """False for padding."""


class Tokens(NamedTuple):
    """Token ids. A row that is longer than one window holds whole windows, one after another."""

    clip_ids: Int[Tensor, "batch length"]
    word_ids: Int[Tensor, "batch tokens"]
    is_word: Bool[Tensor, "batch tokens"]


class TextEncoder(nn.Module):
    def __init__(
        self, clip: str, clip_weights: str, words: str, saved: dict[str, Any] | None = None
    ) -> None:
        """`saved` is an earlier encoder's `config`. With it, nothing is downloaded."""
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
            else pretrained_tokenizer(words).backend_tokenizer
        )
        self.word_tokenizer.enable_padding()
        self.word_tokenizer.enable_truncation(MOST_TOKENS)
        self.config = {
            "clip": clip_config,
            "words": model.config.to_dict(),
            "tokenizer": json.loads(self.word_tokenizer.to_str()),
        }
        self.config["fixed_length"] = (saved or {}).get("fixed_length", MOST_TOKENS)
        self.sentence_width, self.word_width = clip_config["embed_dim"], model.config.hidden_size
        self.requires_grad_(False).eval()

    def forward(self, texts: Sequence[str]) -> Language:
        return self.embed(self.tokens(texts))

    def tokens(self, texts: Sequence[str]) -> Tokens:
        """The token ids of each text, for both models."""
        encoded = self.word_tokenizer.encode_batch([_cleaned(text) for text in texts])
        windows = [[text, *text.overflowing] for text in encoded]
        ids = self._side_by_side([[window.ids for window in text] for text in windows])
        mask = self._side_by_side([[window.attention_mask for window in text] for text in windows])
        return Tokens(self._clip_ids(texts), ids, mask.bool())

    def make_room_for(self, texts: Sequence[str]) -> None:
        """Sets the length to which a graph of fixed shapes pads its tokens: whole windows."""
        longest = max(ids.shape[1] for ids in self.tokens(texts))
        self.config["fixed_length"] = -(-longest // MOST_TOKENS) * MOST_TOKENS

    def embed(self, tokens: Tokens) -> Language:
        """Embeds each window on its own. Tokens may be padded with any number of empty windows."""
        ids, mask = _windows(tokens.word_ids), _windows(tokens.is_word.long())
        # An empty window attends to its first token, since attention to nothing is undefined.
        mask = F.pad(mask[:, 1:], (1, 0), value=1)
        words = self.words(input_ids=ids, attention_mask=mask).last_hidden_state
        words = words.reshape(*tokens.word_ids.shape, -1)
        return Language(self._sentences(tokens.clip_ids), words, tokens.is_word)

    def sentences(self, texts: Sequence[str]) -> Float[Tensor, "batch clip"]:
        """CLIP embeddings of unit length."""
        return self._sentences(self._clip_ids(texts))

    def _sentences(self, ids: Int[Tensor, "batch length"]) -> Float[Tensor, "batch clip"]:
        windows = _windows(ids)
        embeddings = F.normalize(self.clip(windows), dim=-1)
        if len(windows) == len(ids):
            return embeddings
        lengths = (windows > 0).sum(-1).view(len(ids), -1)
        # Earlier windows count for more, so that the same windows in another order differ.
        weights = lengths * (1 + 1 / torch.arange(1, lengths.shape[1] + 1, device=ids.device))
        return F.normalize((weights[..., None] * embeddings.unflatten(0, weights.shape)).sum(1))

    def _clip_ids(self, texts: Sequence[str]) -> Int[Tensor, "batch length"]:
        tokenizer, room = self.clip_tokenizer, MOST_TOKENS - 2

        def windows(ids: list[int]) -> list[list[int]]:
            pieces = [ids[start : start + room] for start in range(0, len(ids), room)] or [[]]
            return [[tokenizer.sot_token_id, *piece, tokenizer.eot_token_id] for piece in pieces]

        # Attention is causal, so leaving out CLIP's padding changes nothing but the cost.
        return self._side_by_side([windows(tokenizer.encode(_broken_up(text))) for text in texts])

    def _side_by_side(self, texts: list[list[list[int]]]) -> Int[Tensor, "batch length"]:
        """Pads each text's windows with zeros to one size, and joins them into one row."""
        count, width = max(map(len, texts)), max(len(window) for text in texts for window in text)
        table = torch.zeros(len(texts), count, width, dtype=torch.long)
        for row, text in zip(table, texts, strict=True):
            for padded, window in zip(row, text, strict=False):
                padded[: len(window)] = torch.tensor(window)
        return table.flatten(1).to(self.words.device)


def _windows(ids: Int[Tensor, "batch length"]) -> Int[Tensor, "windows tokens"]:
    return ids.reshape(-1, min(ids.shape[1], MOST_TOKENS))


def _broken_up(text: str) -> str:
    """Puts a space into each run of `LONGEST_WORD` characters."""
    return re.sub(rf"\S{{{LONGEST_WORD}}}", r"\g<0> ", text)


def _cleaned(text: str) -> str:
    """Single spaces between words, and no lone surrogates, which the word tokenizer refuses."""
    return " ".join(text.encode(errors="backslashreplace").decode().split())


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
    if not is_folder and (hosted := open_clip.get_pretrained_cfg(name, weights).get("hf_hub")):
        replace_damaged_files(hosted.rpartition("/")[0])
    with no_init_weights():
        return open_clip.create_model(*source, force_custom_text=True, require_pretrained=True).text


def _empty_clip(config: dict[str, Any]) -> nn.Module:
    no_vision = {"layers": 0, "width": 64}
    quick_gelu = config.get("quick_gelu", False)
    return open_clip.CustomTextCLIP(
        config["embed_dim"], no_vision, config["text_cfg"], quick_gelu
    ).text
