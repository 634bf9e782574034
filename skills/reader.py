"""Condenses an instruction into a few tokens."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from skills.layers import Tokens, normalise

WORD_DROPOUT = 0.03
"""The share of words that training hides, so that no single word decides the task."""
POSITION_GAIN = 4
"""Scales each query's learned preference for early or late words."""


class InstructionReader(nn.Module):
    """Attention pooling: each learned query picks out words, such as the verb or an object.

    The other words are discarded, which helps the policy to follow new wordings.
    """

    def __init__(
        self, sentence_width: int, word_width: int, width: int, queries: int, noise: float
    ) -> None:
        super().__init__()
        self.noise = noise
        self.relevance = nn.Linear(word_width, queries, bias=False)
        self.lateness = nn.Parameter(torch.linspace(-1, 1, queries))
        self.words = nn.Linear(word_width, width)
        self.sentence = nn.Linear(sentence_width, width)

    def forward(
        self,
        sentence: Float[Tensor, "batch clip"],
        words: Float[Tensor, "batch words channels"],
        is_word: Bool[Tensor, "batch words"],
    ) -> Tokens:
        """Returns one token for the sentence, then one for each query."""
        words = normalise(words)
        position = is_word.cumsum(-1) / is_word.sum(-1, keepdim=True)
        if self.training:
            # Word dropout. The last token always stays, so that the softmax has something left.
            is_word = is_word & ((torch.rand_like(position) > WORD_DROPOUT) | (position == 1))
        relevance = self.relevance(words) + POSITION_GAIN * self.lateness * position[..., None]
        picked = relevance.masked_fill(~is_word[..., None], -torch.inf).softmax(1).mT @ words
        sentence = normalise(sentence)[:, None]
        if self.training:
            picked = picked + self.noise * torch.randn_like(picked)
            sentence = sentence + self.noise * torch.randn_like(sentence)
        return torch.cat([self.sentence(sentence), self.words(picked)], 1)
