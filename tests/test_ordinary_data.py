"""What ordinary demonstrations hold reaches the policy, and does not trip it."""

import json
from pathlib import Path

import arm
import numpy as np
import pytest
from lerobot_files import edit_info, write_v3
from miniatures import dots
from PIL import Image

import composer
from composer import check, fit
from composer.data.replay_buffer import write_replay_buffer
from composer.data.sheet import CAPTION
from composer.system.errors import InputError


def test_a_flat_image_that_the_demonstrations_had_is_no_dead_camera(workshop):
    def shade(level):
        return arm.seen([10, 5]) | {"images": {"top": np.full((36, 48, 3), level, np.uint8)}}

    def draw(joints):
        """The camera wakes up black, and later faces the bare table, each in one frame of 120."""
        level = {0: 0, 21: 120}.get(int(joints[0]))
        return arm.picture(joints) if level is None else shade(level)["images"]["top"]

    arm.write("arm.hdf5", map(arm.sweep, (0, 1, 2, 4)), draw=draw, said=[""])
    Path("arm.yaml").write_text(arm.RECIPE)
    fit.main(["arm.yaml", "--out", "run"])
    policy = composer.load("run")
    assert not policy.act(shade(122)).held
    for level in (0, 60, 255):
        policy.reset()
        with pytest.raises(InputError, match="Camera 'top' is blank"):
            policy.act(shade(level))


def test_the_datas_rate_and_names_reach_the_policy_and_its_traces(workshop):
    names = {"observation.state": ["pan", "lift"], "action": ["turn"]}
    named = {key: {"dtype": "float32", "names": own} for key, own in names.items()}
    edit_info(write_v3(workshop / "data", [6] * 2), lambda i: {"features": i["features"] | named})
    fit.main(["tiny.yaml", "data.root=data", "stages.finetune=null", "--out", "run"])
    line = json.loads(Path("run/traces/episode_0000.jsonl").read_text().splitlines()[0])
    for facts in (composer.load("run").policy.spec.model_dump(), line):
        assert [facts[key] for key in ("fps", "state_names", "action_names")] == [
            30,
            *names.values(),
        ]


@pytest.mark.parametrize("fps", [0, -10, "fast"])
def test_an_impossible_rate_is_refused_by_check_and_fit(tmp_path, fps):
    write_replay_buffer(tmp_path, [dots(0)], {"fps": fps})
    with pytest.raises(InputError, match="has the frame rate"):
        check.main([str(tmp_path)])
    with pytest.raises(InputError, match="has the frame rate"):
        fit.main(["lerobot", f"data.root={tmp_path}", "--check"])


def test_the_contact_sheet_draws_accents_and_cyrillic_as_letters(tmp_path):
    captions, letters = set(), "éñЖ\U0010fffd"  # No font has the last one.
    for number, letter in enumerate(letters):
        root, sheet = (
            write_v3(tmp_path / str(number), [2], tasks=[letter]),
            tmp_path / f"{number}.png",
        )
        check.main([str(root), "--sheet", str(sheet)])
        captions.add(np.array(Image.open(sheet))[:CAPTION].tobytes())
    assert len(captions) == len(letters)
