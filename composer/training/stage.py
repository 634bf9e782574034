"""One stage of training, as Lightning sees it."""

import math
from time import perf_counter
from typing import Any, Self

import lightning
import numpy as np
import torch
from torch import Tensor
from torchmetrics.classification import MulticlassAccuracy

from composer.policy.model import Policy
from composer.recipe.stages import Augmentation, Stage
from composer.training.action_values import taught
from composer.training.augmentation import augmented
from composer.training.batches import Batch
from composer.training.losses import (
    dynamics_losses,
    extractor_losses,
    policy_losses,
    value_loss,
)
from composer.training.optimizers import build_optimizer, warm_cosine
from skills.motions import NO_SKILL

LOG_EVERY = 20
"""Steps between readings of the losses. Reading a value makes the host wait for a GPU."""
AGREEMENT_EVERY = 4
"""Steps between samples of how often the router chooses the labelled skill."""


class StageModule(lightning.LightningModule):
    """Trains the stage's parts of a policy and holds the others still."""

    def __init__(
        self,
        policy: Policy,
        stage: Stage,
        augmentation: Augmentation,
        seed: list[int],
        is_continued: bool = False,
    ) -> None:
        """A policy that `is_continued` has explored already, so no schedule starts again."""
        super().__init__()
        self.policy, self.stage, self.augmentation, self.seed = policy, stage, augmentation, seed
        self.weights, self.is_continued = stage.losses.weights, is_continued
        self.agreement = MulticlassAccuracy(
            max(len(policy.spec.skills), 2), ignore_index=NO_SKILL, validate_args=False
        )
        self.history: list[dict[str, float]] = []
        """Mean losses since the entry before, and the step."""
        self.latest: dict[str, float] = {}
        """Further figures, which go into every entry."""
        # These wait on the device until they are next read.
        self._recent: list[dict[str, Tensor]] = []
        self._skills: list[tuple[Tensor, ...]] = []
        self._gradient_norms: dict[int, Tensor] = {}
        self._trained = [module for part in stage.train for module in policy.parts()[part]]
        policy.requires_grad_(False)
        for module in self._trained:
            module.requires_grad_()

    def train(self, mode: bool = True) -> Self:
        # Without this, a frozen part would still add its training noise.
        super().train(mode)
        self.policy.eval()
        for module in self._trained:
            module.train(mode)
        return self

    def on_train_start(self) -> None:
        self.train()  # Lightning leaves modes as it finds them.
        self._logged = perf_counter(), self.global_step

    def training_step(self, batch: Batch) -> Tensor:
        self._seed_step()
        policy = self.policy
        progress = 1.0 if self.is_continued else self.global_step / self.stage.steps
        losses = extractor_losses(policy, batch["pairs"]) if "pairs" in batch else {}
        if "clip" in batch:
            losses |= dynamics_losses(policy, batch["clip"], progress)
        if "earlier" in batch:
            batch, losses["action_value"] = taught(policy, batch, self.stage.discount)
        if "actions" in batch:
            batch = augmented(batch, self.augmentation, policy)
            more, skills = policy_losses(policy, batch, self.weights, progress)
            losses |= more
            if skills and self.global_step % AGREEMENT_EVERY == 0:
                self._skills.append(tuple(part.detach() for part in skills))
        if "valued" in batch:
            losses["value"] = value_loss(policy, batch["valued"], progress)
        total = torch.stack([w * losses[n] for n, w in self.weights.items() if n in losses]).sum()
        self._recent.append({n: loss.detach() for n, loss in {"total": total, **losses}.items()})
        # The factor is 1 unless the loss is not finite. Then every process gets NaN gradients.
        return total * (1 + 0 * total.detach())

    def optimizer_step(self, *arguments: Any, **named: Any) -> None:
        done = self.global_step + 1
        super().optimizer_step(*arguments, **named)
        self._record(done)

    def configure_optimizers(self) -> Any:
        settings = self.stage.optimizer
        optimizer = build_optimizer(self.policy, settings, self.trainer.precision == "bf16-mixed")
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.pace(step))
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def pace(self, step: int) -> float:
        """The learning rate's factor."""
        return warm_cosine(step, self.stage.steps, self.stage.optimizer.warmup)

    def configure_gradient_clipping(self, optimizer: Any, *_: Any, **__: Any) -> None:
        trained = [p for g in optimizer.param_groups for p in g["params"] if p.grad is not None]
        limit = self.stage.optimizer.clip or math.inf
        self._gradient_norms[self.global_step] = torch.nn.utils.clip_grad_norm_(trained, limit)

    def require_finite_steps(self) -> None:
        """Raises if any loss or gradient since the last call was not finite. Call before saving."""
        norms, self._gradient_norms = self._gradient_norms, {}
        finite = torch.stack(list(norms.values())).isfinite().tolist() if norms else []
        if not all(finite):
            step = list(norms)[finite.index(False)]
            raise FloatingPointError(f"the loss or its gradient is not finite at step {step}")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["history"] = self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint["history"]
        # Format 2 also listed the weights of an encoder that nothing called. They came first.
        saved, own = checkpoint["optimizer_states"][0], self.configure_optimizers()[0][0]
        for group, present in zip(saved["param_groups"], own.param_groups, strict=True):
            group["params"] = group["params"][len(group["params"]) - len(present["params"]) :]

    def _seed_step(self) -> None:
        """Seeds torch from the step's number, so that a resumed run draws the same noise."""
        entropy = [*self.seed, self.global_step, self.global_rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    def _record(self, done: int) -> None:
        """Every few steps, adds the mean losses to the history and to TensorBoard."""
        if done % min(LOG_EVERY, math.ceil(self.stage.steps / 10)) and done < self.stage.steps:
            return
        self.require_finite_steps()
        names = self._recent[0]
        means = {name: torch.stack([r[name] for r in self._recent]).mean().item() for name in names}
        if self._skills:
            self.agreement.update(*map(torch.cat, zip(*self._skills, strict=True)))
            means["skill_agreement"] = self.agreement.compute().item()
            self.agreement.reset()
        means |= self.latest
        self._recent.clear()
        self._skills.clear()
        self.history.append({"step": done, **means})
        (then, before), self._logged = self._logged, (perf_counter(), done)
        speed = (done - before) * self.stage.batch_size / (self._logged[0] - then)
        for logger in self.loggers:
            logger.log_metrics(means | {"samples_per_second": speed}, done)
