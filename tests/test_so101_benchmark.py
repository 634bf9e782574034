"""The SO-101 benchmark, scored as `evaluation.env` scores it."""

import numpy as np

from benchmarks.so101.simulator import Simulator
from benchmarks.so101.teleoperator import demonstrate
from composer.envs.mapped import Mapped
from composer.policy.spec import Spec
from composer.recipe.evaluation import Evaluation, GymMapping

SPEC = Spec(
    cameras={"wrist": (240, 320), "top": (240, 320)},
    state=6,
    action=6,
    skills=["a"],
    sentence_width=1,
    word_width=1,
)


def test_recorded_actions_alone_do_the_task_and_only_needed_images_are_drawn(outside_data):
    model = str(outside_data / "so101")
    demonstration = demonstrate(Simulator(model), seed=1)
    assert demonstration.success
    assert not np.ptp(demonstration.actions[:9], axis=0).any()

    mapping = GymMapping(
        id="benchmarks.so101:SO101-v0", options={"model": model}, images={"top": "images.scene"}
    )
    with Mapped().make(SPEC, Evaluation(env=mapping)) as env:
        first, info = env.reset(seed=1)
        assert env.metadata["renders_slowly"] and info["targets"] == ["apple", "bowl"]
        assert first["instruction"] == "grab the apple and drop it into the bowl"
        states, over = [], False
        while not over:
            env.set_wrapper_attr("needed", ["top"] * (len(states) == 100))
            seen, _, over, _, info = env.step(demonstration.actions[len(states)])
            states.append(seen["state"])
        assert info["success"] and info["measures"] == {"lifted": 1, "lifted_another": 0}
        assert np.array_equal(seen["images"]["wrist"], first["images"]["wrist"])
        assert not np.array_equal(seen["images"]["top"], first["images"]["top"])

        env.reset(seed=1)
        shown = env.get_wrapper_attr("segmentation")()["apple"]
        red, green, _ = first["images"]["wrist"][shown].mean(0)
        assert red > 2 * green

    pan, targets = np.array(states)[10:, 0], np.array(demonstration.actions)[:, 0]
    errors = [abs(pan - targets[10 - lag :][: len(pan)]).mean() for lag in range(8)]
    assert np.argmin(errors) in (2, 3)


def test_the_wrong_thing_in_the_bowl_is_no_success(outside_data):
    simulator = Simulator(outside_data / "so101")
    actions = demonstrate(simulator, seed=1).actions
    simulator.reset(seed=1)
    simulator.task = "banana"
    for action in actions:
        simulator.step(action)
    assert simulator.lifted == {"apple"} and not simulator.success
