"""Instruction augmentation: rewordings that make a policy robust to words that its data lacks."""

import re
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F

from perception.names import is_latin
from perception.text import TextEncoder

COMMON_WORDS = 12_000
"""New words come from this many at the start of the vocabulary, which is sorted by frequency."""
SYNONYMS, LEAST_COSINE = 15, 0.25
"""A word has at most so many near-synonyms, whose embeddings have at least this cosine with it."""
WORDS_PER_SYNONYM, MOST_STRAY_WORDS = 4, 2
"""A variant replaces about one word in so many, and inserts up to so many random words."""
GARBLED = 0.12
"""The share of words that are replaced by a random one, so that no single word is relied on."""
LONGEST = 40
"""An instruction of more tokens is not varied, since its variants might need another window."""


def reworded(text: TextEncoder, instructions: Sequence[str], count: int) -> list[list[str]]:
    """Makes `count` variants of each instruction, with near-synonyms and stray words.

    Only words that the data lacks are brought in, so that none of its own changes meaning.
    """
    sentences = [instruction.split() for instruction in instructions]

    def can_vary(words: list[str]) -> bool:
        """The new words are English, and one might replace a whole sentence of Chinese."""
        sentence = " ".join(words)
        return is_latin(sentence) and 0 < text.tokens([sentence]).word_ids.shape[1] - 2 <= LONGEST

    known = sorted(
        {w.casefold() for words in sentences for w in words if w.isalpha() and is_latin(w)}
    )
    said = set(re.findall(r"\w+", " ".join(instructions).casefold()))
    vocabulary = text.word_tokenizer.get_vocab()
    common = [
        w for w in sorted(vocabulary, key=vocabulary.__getitem__) if re.fullmatch("[a-z]{3,}", w)
    ]
    new = [word for word in common[:COMMON_WORDS] if word not in said]
    if not known or not new:
        return [[instruction] * count for instruction in instructions]
    synonyms, rng = _synonyms(text, known, new), np.random.default_rng(0)

    def variant(words: list[str]) -> str:
        words = list(words)
        for index in rng.integers(len(words), size=1 + len(words) // WORDS_PER_SYNONYM):
            words[index] = rng.choice(synonyms.get(words[index].casefold()) or [words[index]])
        words = [new[rng.integers(len(new))] if rng.random() < GARBLED else w for w in words]
        for _ in range(rng.integers(1 + MOST_STRAY_WORDS)):
            index = rng.choice([0, len(words), int(rng.integers(len(words)))])
            words.insert(index, new[rng.integers(len(new))])
        return " ".join(words)

    return [
        [variant(words) for _ in range(count)] if can_vary(words) else [" ".join(words)] * count
        for words in sentences
    ]


def _synonyms(text: TextEncoder, known: list[str], new: list[str]) -> dict[str, list[str]]:
    """Gives each new word to the known word whose embedding is nearest, if that is near enough."""
    table, words = text.token_table, [*known, *new]
    pieces = text.word_tokenizer.encode_batch(words, add_special_tokens=False)
    ids, real = (
        torch.tensor([getattr(piece, field) for piece in pieces], device=table.device)
        for field in ("ids", "attention_mask")
    )
    vectors = (table[ids] * real[..., None]).sum(1)
    vectors = F.normalize(vectors - vectors.mean(0), dim=-1)
    cosines = vectors[: len(known)] @ vectors[len(known) :].T
    cosines = cosines * (cosines == cosines.amax(0))
    best, index = cosines.topk(min(SYNONYMS, len(new)))
    return {
        word: [new[n] for n in index[row][best[row] > LEAST_COSINE].tolist()]
        for row, word in enumerate(known)
    }
