"""Names the data's recurring objects. One frame's detections are noisy, so all frames vote."""

from collections.abc import Sequence

import scipy
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor

from perception.extractors.distilled.instances import Instances
from perception.names import ROBOT, UNNAMED

ALIKE = 0.5
"""The mean cosine distance up to which sightings count as one recurring object."""
LEAST_FRAMES = 3
"""An object must appear in this many frames to be named."""
CLEARLY, MOSTLY = 1.2, 0.6
"""A name points at an object if that scores `CLEARLY` times as high as any other in the frame. To
be given, it must do so in the share `MOSTLY` of the frames that show the object."""
OWN_SHARE = 0.8
"""A sighting with less than this share of its frame's best score may be a look-alike."""
ROBOT_SHARE, ATTACHED_SHARE, ATTACHED = 0.6, 0.3, 0.75
"""The robot has `ROBOT_SHARE` of a frame's best score for "robot". A part such as a gripper needs
only `ATTACHED_SHARE`, if it touches the robot in the share `ATTACHED` of its frames."""
ROBOT_LIKE = 0.7
"""The detector gives "robot" a fair score for any strange object, but a higher one to another word.
So an object that stands apart from the likeliest robot needs this share of its preference."""
TIED_SUPPORT = 0.85
"""Names with this share of the best name's support fit an object equally well."""


def name_objects(
    frames: Sequence[Instances],
    descriptor: Float[Tensor, "objects descriptor"],
    likeness: Float[Tensor, "objects objects"],
    said: Bool[Tensor, "frames names"],
) -> Int[Tensor, " objects"]:
    """Clusters the sightings, and returns the index of each one's name, or `UNNAMED`.

    `said` tells whether each frame's instruction mentions each name.
    """
    name = torch.full((len(descriptor),), UNNAMED)
    if len(descriptor) < LEAST_FRAMES:
        return name
    frame = torch.arange(len(frames)).repeat_interleave(
        torch.tensor([len(f.names) for f in frames])
    )
    scores = torch.cat([found.names for found in frames])

    def best_by_frame(among: Bool[Tensor, " objects"]) -> Float[Tensor, "frames names"]:
        index = frame[among, None].expand(-1, scores.shape[1])
        return scores.new_zeros(said.shape).scatter_reduce(0, index, scores[among], "amax")

    share = scores / best_by_frame(torch.ones_like(name, dtype=torch.bool))[frame]
    tree = scipy.cluster.hierarchy.linkage(torch.pdist(descriptor).square().numpy() / 2, "average")
    cluster = torch.from_numpy(scipy.cluster.hierarchy.fcluster(tree, ALIKE, "distance"))
    recurring = [cluster == number for number in cluster.unique()]
    recurring = [own for own in recurring if len(frame[own].unique()) >= LEAST_FRAMES]

    may_be_robot = []
    for own in recurring:
        shown = frame[own].unique()
        points = (best_by_frame(own) > CLEARLY * best_by_frame(~own))[shown].float()
        when_said = (points * said[shown]).sum(0) / said[shown].sum(0).clamp(min=1)
        support = points.mean(0) * (when_said >= MOSTLY) * (points.mean(0) >= MOSTLY)
        support[ROBOT], strength = 0, scores[own].mean(0)
        if support.any():
            # Of names that fit alike, such as bowl and dish, take the most frequent.
            best = int((support > TIED_SUPPORT * support.max()).float().argmax())
            name[own & (likeness @ share[:, best] > OWN_SHARE)] = best
        if not support.any() or strength[ROBOT] > strength[best] / 2:
            may_be_robot.append(own)
    return name.masked_fill(_robot(frames, frame, may_be_robot, share[:, ROBOT]), ROBOT)


def _robot(
    frames: Sequence[Instances], frame: Tensor, objects: list[Tensor], share: Tensor
) -> Bool[Tensor, " objects"]:
    """Which sightings are the robot, or a part that is attached to it."""
    is_robot = torch.zeros_like(share, dtype=torch.bool)
    preference = torch.cat([found.names[:, ROBOT] / found.score for found in frames])
    likely = [own for own in objects if share[own].mean() > ROBOT_SHARE]
    least = ROBOT_LIKE * max((preference[own].mean() for own in likely), default=0)
    for own in likely:
        is_robot |= own & (preference[own].mean() >= least)
    contact = _contact(frames, frame, is_robot)
    for own in likely:
        # One that is never seen with the robot, as a gripper in a wrist camera, is not apart.
        stands_apart = contact[own].nanmean() <= ATTACHED
        is_robot |= own & ~stands_apart
    # Something always looks most like a robot. A real one is in view most of the time.
    if len(frame[is_robot].unique()) < len(frames) / 2:
        return torch.zeros_like(is_robot)
    contact = _contact(frames, frame, is_robot)
    for own in objects:
        if share[own].mean() > ATTACHED_SHARE and contact[own].nanmean() > ATTACHED:
            is_robot = is_robot | own
    return is_robot


def _contact(
    frames: Sequence[Instances], frame: Tensor, is_robot: Bool[Tensor, " objects"]
) -> Float[Tensor, " objects"]:
    """1 for a sighting that touches the robot, 0 for one that does not, and NaN if its frame does
    not show the robot."""
    touches = []
    for number, found in enumerate(frames):
        robot = found.masks[is_robot[frame == number]].any(0)
        touches.append((found.masks * F.max_pool2d(robot[None].float(), 5, 1, 2)).sum((1, 2)) > 0)
    return torch.cat(touches).float().where(torch.isin(frame, frame[is_robot]), torch.nan)
