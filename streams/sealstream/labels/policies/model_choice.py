"""Scores a workspace's models for one request."""

from sealstream.labels.result import Strategy
from sealstream.labels.workspace import Model

SPECIALIST_BONUS = 0.1

# The weights of cheapness, speed and quality.
_WEIGHTS: dict[Strategy, tuple[float, float, float]] = {
    "cost": (0.7, 0.1, 0.2),
    "speed": (0.1, 0.7, 0.2),
    "quality": (0.05, 0.05, 0.9),
    "balanced": (0.25, 0.25, 0.5),
}


def choose_model(
    models: tuple[Model, ...], strategy: Strategy, skill: str, needs: set[str], premium: bool
) -> tuple[str | None, str]:
    """The best model's name, and why. `needs` are the capabilities that the attachments call for."""
    able = [model for model in models if needs <= set(model.capabilities)]
    if not able and "vision" not in needs:
        able = list(models)  # any model can be given a document's text
    able = able or [model for model in models if "vision" in model.capabilities]
    if not able:
        return None, "no listed model has the vision capability"
    if premium:
        best = max(able, key=lambda model: (model.quality, len(model.capabilities)))
        return best.name, f"{best.name} is the most capable model (quality {best.quality:g})"
    dearest = max(model.cost for model in able) or 1
    cheapness, speed, quality = _WEIGHTS[strategy]

    def score(model: Model) -> float:
        merit = cheapness * (1 - model.cost / dearest) + speed * model.speed + quality * model.quality
        return merit + SPECIALIST_BONUS * (skill in model.capabilities)

    best, *others = sorted(able, key=score, reverse=True)
    runner_up = "".join(f", ahead of {model.name} at {score(model):.2f}" for model in others[:1])
    return best.name, f"{best.name} scores {score(best):.2f}{runner_up}"
