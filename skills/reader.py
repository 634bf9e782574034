"""Condenses an instruction into a few tokens."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from skills.layers import Tokens, normalise

WORD_DROPOUT = 0.03


class InstructionReader(nn.Module):
    """Learned queries each pick out words, such as the verb or the object named first.

    The rest of the sentence cannot get through, which is what carries over to new wordings.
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
        """The sentence's token, then one for each query."""
        words = normalise(words)
        place = is_word.cumsum(-1) / is_word.sum(-1, keepdim=True)
        if self.training:
            # A word now and then goes unheard, so that no single one decides the task.
            is_word = is_word & ((torch.rand_like(place) > WORD_DROPOUT) | (place == 1))
        relevance = self.relevance(words) + 4 * self.lateness * place[..., None]
        picked = relevance.masked_fill(~is_word[..., None], -torch.inf).softmax(1).mT @ words
        sentence = normalise(sentence)[:, None]
        if self.training:
            picked = picked + self.noise * torch.randn_like(picked)
            sentence = sentence + self.noise * torch.randn_like(sentence)
        return torch.cat([self.sentence(sentence), self.words(picked)], 1)
