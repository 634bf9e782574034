"""Finds the names of objects in English instructions, by the function words around them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

ROBOT, UNNAMED = 0, -1
"""The index of the robot in a list of names, and the index that stands for no name."""
MOST_NAMES = 48
"""The most names that are taken from the instructions. The detector is asked for each one."""
LONGEST = 3
"""The most words in a name. A longer phrase keeps its last, where English puts the noun."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = _words(
    "a an the this that these those one two three both all each every some any another its your "
    "my his her their"
)
PREPOSITIONS = _words(
    "above across against along around at behind below beneath beside between by for from in "
    "inside into near of off on onto out outside over through to toward towards under with"
)
CONJUNCTIONS = _words("and then but or so until while after before")
NOT_NAMES = _words(
    "it them me you itself please now thanks robot could should would will must is are be go "
    "goes up down left right forward forwards backward backwards back front top bottom side "
    "middle centre center next away aside open shut closed straight further upwards downwards "
    "inwards outwards high higher little bit way air again there here clockwise table floor "
    "which where just first"
)


def is_latin(text: str) -> bool:
    """Whether it has no letter of another script. English grammar says nothing about those."""
    return all("LATIN" in unicodedata.name(letter, "") for letter in text if letter.isalpha())


def phrases_in(instruction: str) -> list[str]:
    """The noun phrases of an instruction, in order. "Put the banana on the plate" has two."""
    return _parse(instruction)[0]


def _parse(instruction: str) -> tuple[list[str], set[str]]:
    """Returns the noun phrases and the verbs. The verb of an imperative opens its clause."""
    phrases: list[list[str]] = [[]]
    awaits_verb, verbs = True, set()
    for word in re.findall(r"[^\W_]+(?:-[^\W_]+)*|[,.;:!?]", instruction.casefold()):
        if word in CONJUNCTIONS or word == "you" or not word[0].isalnum():
            awaits_verb = True
        elif word in DETERMINERS or word in PREPOSITIONS:
            awaits_verb = False
        elif word in NOT_NAMES or (awaits_verb and word.endswith("ly")):
            awaits_verb &= word not in ("open", "shut")  # These are verbs too.
        elif awaits_verb and word == "can":
            pass  # As in "can you", and not in "the can".
        elif awaits_verb:
            awaits_verb = False
            verbs.add(word)
        else:
            phrases[-1].append(word)
            continue
        phrases.append([])
    names = (" ".join(words[-LONGEST:]) for words in phrases if words)
    return list(dict.fromkeys(filter(is_latin, names))), verbs


def candidate_names(instructions: Iterable[str], listed: Sequence[str]) -> list[str]:
    """The names that a slot may get: "robot", the `listed`, then the instructions' by frequency."""
    counts: Counter[str] = Counter()
    as_verb: Counter[str] = Counter()
    for instruction, episodes in Counter(instructions).items():
        phrases, verbs = _parse(instruction)
        counts.update(dict.fromkeys(phrases, episodes))
        as_verb.update(dict.fromkeys(verbs, episodes))
    # In "give it a push", the noun is not an object.
    found = [name for name, count in counts.most_common() if count > as_verb[name]][:MOST_NAMES]
    return list(dict.fromkeys(["robot", *listed, *found]))


def mentions(instruction: str, names: Sequence[str]) -> list[int]:
    """For each name, 1 if the instruction mentions it first, 2 if second and so on, or else 0."""
    words = instruction.casefold()
    found = [re.search(_pattern(name), words) for name in names[1:]]
    starts = sorted({match.start() for match in found if match})
    return [0, *(starts.index(match.start()) + 1 if match else 0 for match in found)]


def _pattern(name: str) -> str:
    """Matches whole words only in the Latin script. Chinese, for one, has no spaces around them."""
    boundary = r"\b" * is_latin(name)
    return boundary + re.escape(name.casefold()) + boundary
