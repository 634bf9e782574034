"""The frozen language models that embed an instruction's words, and the whole of it.

The libraries that build them are slow to import, so each is imported only if it is needed.
"""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from tokenizers import Tokenizer
from torch import Tensor, nn

from perception.bert import Bert, is_plain_bert
from perception.windows import MOST_TOKENS, Ids, in_windows, joined, side_by_side

if TYPE_CHECKING:
    from perception.clip import Clip


class Language(NamedTuple):
    """An instruction as the policy takes it: one sentence embedding, and one for each token."""

    sentence: Float[Tensor, "batch sentence"]
    words: Float[Tensor, "batch tokens channels"]
    is_word: Bool[Tensor, "batch tokens"]
    """False for padding."""


class Tokens(NamedTuple):
    clip_ids: Ids
    """Zeros, unless CLIP embeds the sentence."""
    word_ids: Ids
    is_word: Bool[Tensor, "batch tokens"]


class TextEncoder(nn.Module):
    def __init__(
        self, config: dict[str, Any], words: nn.Module | None = None, clip: nn.Module | None = None
    ) -> None:
        """`config` is plain data, from which the models that are not given are built unfilled."""
        super().__init__()
        if clip is None and "clip" in config:
            from perception.clip import empty_clip

            clip = empty_clip(config["clip"])
        self.clip = clip
        self.words = words or _unfilled_words(config["words"])
        self.word_tokenizer = Tokenizer.from_str(json.dumps(config["tokenizer"]))
        self.word_tokenizer.enable_padding()
        self.word_tokenizer.enable_truncation(MOST_TOKENS)
        self.config = {"fixed_length": MOST_TOKENS} | config
        self.word_width = config["words"].get("hidden_size", self.token_table.shape[1])
        self.sentence_width = config["clip"]["embed_dim"] if clip else self.word_width
        self.requires_grad_(False).eval()

    @property
    def token_table(self) -> Float[Tensor, "vocabulary channels"]:
        encoder: Any = self.words
        return encoder.get_input_embeddings().weight

    @classmethod
    def pretrained(cls, words: str, clip: "Clip | None" = None) -> "TextEncoder":
        """Without `clip`, a sentence is the mean of its words."""
        from perception.hub import hub_model, pretrained_tokenizer

        config: dict[str, Any] = {"clip": clip.config} if clip else {}
        model, tokenizer = hub_model(words, None), pretrained_tokenizer(words).backend_tokenizer
        config |= {"words": model.config.to_dict(), "tokenizer": json.loads(tokenizer.to_str())}
        if is_plain_bert(config["words"]):
            weights, model = model.state_dict(), Bert(config["words"])
            model.load_state_dict(weights)
        return cls(config, _encoder_of(model), clip.tower if clip else None)

    def forward(self, texts: Sequence[str]) -> Language:
        return self.embed(self.tokens(texts))

    def tokens(self, texts: Sequence[str]) -> Tokens:
        encoded = self.word_tokenizer.encode_batch([_cleaned(text) for text in texts])
        windows = [[text, *text.overflowing] for text in encoded]
        ids = side_by_side([[window.ids for window in text] for text in windows])
        mask = side_by_side([[window.attention_mask for window in text] for text in windows])
        for_clip = torch.zeros_like(ids)
        if self.clip:
            from perception.clip import clip_ids

            for_clip = clip_ids(texts)
        device = next(self.parameters()).device
        return Tokens(*(part.to(device) for part in (for_clip, ids, mask.bool())))

    def make_room_for(self, texts: Sequence[str]) -> None:
        """Sets the length to which a graph of fixed shapes pads its tokens: whole windows."""
        longest = max(ids.shape[1] for ids in self.tokens(texts))
        self.config["fixed_length"] = -(-longest // MOST_TOKENS) * MOST_TOKENS

    def embed(self, tokens: Tokens) -> Language:
        """Embeds each window on its own. Tokens may be padded with any number of empty windows."""
        ids, mask = in_windows(tokens.word_ids), in_windows(tokens.is_word.long())
        # An empty window attends to its first token, since attention to nothing is undefined.
        words = self.words(input_ids=ids, attention_mask=F.pad(mask[:, 1:], (1, 0), value=1))[0]
        if self.clip:
            from perception.clip import clip_sentences

            sentence = clip_sentences(self.clip, tokens.clip_ids)
        else:
            means = F.normalize((words * mask[..., None]).sum(1))
            sentence = joined(means, mask.sum(1), len(tokens.word_ids))
        return Language(sentence, words.reshape(*tokens.word_ids.shape, -1), tokens.is_word)


def _unfilled_words(config: dict[str, Any]) -> nn.Module:
    if is_plain_bert(config):
        return Bert(config)
    from perception.hub import hub_model

    return _encoder_of(hub_model("", config))


def _encoder_of(model: Any) -> nn.Module:
    is_pair = hasattr(model, "config") and model.config.is_encoder_decoder
    return model.get_encoder() if is_pair else model


def _cleaned(text: str) -> str:
    """Single spaces between words, and no lone surrogates, which the word tokenizer refuses."""
    return " ".join(text.encode(errors="backslashreplace").decode().split())
