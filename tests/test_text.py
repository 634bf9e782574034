"""An instruction of any length, in any language, is read whole."""

from itertools import combinations

import pytest
import torch
import torch.nn.functional as F
from miniatures import dots

import composer
from composer import fit
from composer.data.cache import FrameCache
from perception.clip import pretrained_clip
from perception.hub import hub_model
from perception.names import candidate_names, mentions
from perception.rewording import reworded
from perception.text import TextEncoder, Tokens
from perception.windows import MOST_TOKENS

RUSSIAN = (
    "Возьми красный кубик и положи его в синюю коробку, затем закрой крышку и верни руку назад"  # noqa: RUF001
)
CHINESE = "把红色的杯子放在盘子上"
LEFT, RIGHT = "go left now " * 25, "go right now " * 25
"""Each fills one window exactly."""


@pytest.fixture(params=["words", "clip"])
def either(request, text, language_models):
    if request.param == "words":
        return text
    return TextEncoder(
        text.config | {"clip": (clip := pretrained_clip(str(language_models / "clip"), "")).config},
        text.words,
        clip.tower,
    )


def test_an_instruction_that_fits_one_window_is_embedded_as_transformers_does_it(text):
    reference = hub_model("sentence-transformers/all-MiniLM-L6-v2", None)
    for instruction in ("", "open  the drawer", LEFT, CHINESE):
        ids = torch.tensor([text.word_tokenizer.encode(instruction).ids])
        language, words = text([instruction]), reference(ids, ids * 0 + 1).last_hidden_state
        torch.testing.assert_close(language.words, words, atol=1e-4, rtol=0)
        torch.testing.assert_close(language.sentence, F.normalize(words.mean(1)), atol=1e-5, rtol=0)


def test_long_instructions_that_differ_only_in_their_end_or_their_order_stay_apart(either):
    text = either
    instructions = [LEFT + RIGHT, RIGHT + LEFT, LEFT + RIGHT + "stop", LEFT + RIGHT + "lift"]
    language = text(instructions)
    assert language.is_word.sum(1).tolist() == [154, 154, 157, 157]
    for one, other in combinations(range(4), 2):
        assert (language.sentence[one] - language.sentence[other]).norm() > 1e-3
        assert (language.words[one] - language.words[other]).abs().max() > 0.1


def test_an_embedding_depends_neither_on_batch_mates_nor_on_empty_windows(either):
    text = either
    instructions = ["lift the cup", RUSSIAN, "\ud83d", ""]
    together = text(instructions)
    for row, instruction in enumerate(instructions):
        alone, tokens = text([instruction]), text.tokens([instruction])
        padded = text.embed(Tokens(*(F.pad(x, (0, 3 * MOST_TOKENS - x.shape[1])) for x in tokens)))
        for other, index in ((together, row), (padded, 0)):
            assert other.words.isfinite().all()
            torch.testing.assert_close(other.sentence[index], alone.sentence[0], atol=1e-5, rtol=0)
            words = other.words[index][other.is_word[index]]
            torch.testing.assert_close(words, alone.words[alone.is_word], atol=1e-4, rtol=0)


def test_other_scripts_are_not_reworded_or_parsed_as_english(text):
    varied, *others = reworded(text, ["put the cup on the plate", CHINESE, "возьми кубик"], 3)
    assert others == [[CHINESE] * 3, ["возьми кубик"] * 3] and len(set(varied)) == 3
    assert candidate_names([RUSSIAN, CHINESE], ["杯子"]) == ["robot", "杯子"]
    assert mentions(CHINESE, ["robot", "盘子", "杯子", "碗"]) == [0, 2, 1, 0]


@pytest.mark.parametrize("instruction", [RUSSIAN, CHINESE * 500], ids=["russian", "5500 letters"])
def test_a_policy_trains_and_acts_on_any_instruction(workshop, monkeypatch, instruction):
    build = FrameCache.__init__

    def with_instruction(frames, *arguments, **named):
        build(frames, *arguments, **named)
        frames.instructions = [instruction] * len(frames.instructions)

    monkeypatch.setattr(FrameCache, "__init__", with_instruction)
    fit.main(["tiny.yaml", "augmentation.rewordings=2", "stages.finetune=null", "--out", "run"])
    agent = composer.load("run")
    assert agent.policy.spec.has_language
    assert agent.act(dots(0)[0] | {"instruction": instruction + "!"}).action.shape == (2,)
