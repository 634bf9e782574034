"""Finds what an earlier run has trained already."""

from pathlib import Path

from composer.errors import InputError
from composer.recipe.changes import differences
from composer.training.trainer import Training


def reusable(training: Training, earlier: Path) -> dict[Path, Path]:
    """The earlier run's checkpoints of stages that would come out the same, and where each goes."""
    jobs = training.jobs()
    targets = [
        path for job in jobs for path in (*training.candidates(job).values(), job.checkpoint)
    ]
    found = {earlier / "checkpoints" / target.name: target for target in targets}
    if found := {source: target for source, target in found.items() if source.exists()}:
        return {source: target for source, target in found.items() if not target.exists()}
    changed = differences(earlier, training.recipe, ignoring={"head", "checkpoint", "evaluation"})
    raise InputError(
        f"'{earlier}' has no stage that this run could reuse: "
        f"{changed or 'it has no world stage, or its data or checkpoints have changed'}. "
        "Repeat its settings, or leave out --reuse."
    )
