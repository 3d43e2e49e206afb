"""A workspace's choices: who does which task, what is forbidden, which models there are, and pinned strategies."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from sealstream.errors import FileError
from sealstream.files import read_toml
from sealstream.labels.result import Strategy
from sealstream.labels.tables import Name, Share, Table, convert
from sealstream.labels.taxonomy import built_in
from sealstream.labels.words import split_words

Capability = Literal["coding", "reasoning", "creative", "vision", "document", "fast", "security", "general"]
OneOrMore = str | tuple[str, ...]

DEFAULT_AGENTS = Path(__file__).with_name("taxonomies") / "agents.toml"


class Rule(Table, frozen=True):
    """Fits a task whose class is among those given, on every dimension that is given."""

    domain: OneOrMore = ()
    action_type: OneOrMore = ()
    scope: OneOrMore = ()
    complexity: OneOrMore = ()
    urgency: OneOrMore = ()

    def conditions(self) -> dict[str, tuple[str, ...]]:
        given = {name: getattr(self, name) for name in Rule.__struct_fields__}
        return {name: (value,) if isinstance(value, str) else value for name, value in given.items() if value}

    def fits(self, values: dict[str, str]) -> bool:
        return all(values[name] in wanted for name, wanted in self.conditions().items())


class Agent(Rule, frozen=True, kw_only=True):
    name: Name


class Guardrail(Rule, frozen=True, kw_only=True):
    reason: str
    remedy: str
    cues: tuple[Name, ...] = ()
    paths: tuple[Name, ...] = ()


class Model(Table, frozen=True):
    name: Name
    cost: Annotated[float, msgspec.Meta(ge=0, le=1e9)]  # in any unit: only the models' ratios matter
    speed: Share
    quality: Share
    capabilities: tuple[Capability, ...] = ()


class Workspace(Table, frozen=True):
    agents: tuple[Agent, ...] = ()
    guardrails: tuple[Guardrail, ...] = ()
    models: tuple[Model, ...] = ()
    pins: dict[str, Strategy] = msgspec.field(default_factory=dict)
    floor: Share | None = None  # replaces the routing taxonomy's


def load_workspace(path: Path) -> Workspace:
    if not (table := read_toml(path)):  # a file that was saved empty must not lift the guardrails unnoticed
        raise FileError(f"{path}: empty; a workspace holds agents, guardrails, models, pins or a floor")
    workspace = convert(table, Workspace, path)
    dimensions, labels = built_in("task").dimensions, built_in("routing").main.classes
    for key, rules in ("agents", workspace.agents), ("guardrails", workspace.guardrails):
        for index, rule in enumerate(rules):
            for name, wanted in rule.conditions().items():
                _check_among(wanted, list(dimensions[name].classes), f"{path}: {key}[{index}].{name}")
    for index, guardrail in enumerate(workspace.guardrails):
        if not all(map(split_words, guardrail.cues)):
            raise FileError(f"{path}: guardrails[{index}].cues: a cue has no words")
    _check_among(tuple(workspace.pins), list(labels), f"{path}: pins")
    return workspace


def _check_among(given: tuple[str, ...], known: list[str], place: str) -> None:
    for value in given:
        if value not in known:
            raise FileError(f"{place}: {value!r} is not one of {', '.join(known)}")
