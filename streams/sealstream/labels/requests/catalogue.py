"""The taxonomies that one labeller knows. A user's files are checked at once; the built-in ones load on first use."""

import threading

import msgspec
from msgspec.structs import replace

from sealstream.errors import FileError, SettingsError
from sealstream.labels.belief import Corrections
from sealstream.labels.linear import Linear
from sealstream.labels.records import INTENT_TAXONOMY
from sealstream.labels.requests.local import Local
from sealstream.labels.requests.policies import AssistantPolicy, Policy, SearchPolicy
from sealstream.labels.requests.routing import RoutingPolicy
from sealstream.labels.requests.rules import Rules
from sealstream.labels.requests.settings import LabelSettings
from sealstream.labels.requests.task import Context, TaskPolicy
from sealstream.labels.requests.taxonomy import BUILT_IN, Taxonomy, built_in, load_taxonomy
from sealstream.labels.requests.workspace import Workspace, load_decisions, load_plan, load_workspace
from sealstream.text.words import tidy


class Entry(msgspec.Struct, frozen=True):
    taxonomy: Taxonomy
    source: Rules
    policy: Policy
    corrections: dict[str, Corrections]  # by each dimension that has any


class Catalogue:
    def __init__(self, settings: LabelSettings) -> None:
        self._settings = settings
        self._workspace = load_workspace(settings.workspace) if settings.workspace else Workspace()
        self._context = Context(
            load_plan(settings.plan) if settings.plan else (),
            load_decisions(settings.decisions) if settings.decisions else (),
            tidy(settings.current_track or ""),
            tidy(settings.current_task or ""),
        )
        self._entries: dict[str, Entry] = {}
        self._models: dict[Linear, None] = {}
        self._lock = threading.Lock()
        for path in dict.fromkeys(settings.taxonomy_files):
            taxonomy = load_taxonomy(path)
            if taxonomy.name in (*BUILT_IN, INTENT_TAXONOMY, *self._entries):
                raise FileError(f"{path}: there is already a taxonomy named {taxonomy.name!r}; set another name")
            self._add(Policy(taxonomy))
        self.names = (*BUILT_IN, *self._entries)

    def __getitem__(self, name: str) -> Entry:
        if name not in self.names:
            raise SettingsError(f"no taxonomy is named {name!r}; choose from {', '.join(self.names)}")
        with self._lock:
            if name not in self._entries:
                self._add(self._policy(built_in(name)))
            return self._entries[name]

    def _policy(self, taxonomy: Taxonomy) -> Policy:
        match taxonomy.name:
            case "assistant":
                return AssistantPolicy(taxonomy)
            case "search":
                deadline, least = self._settings.search_deadline, self._settings.search_min_confidence
                chat = replace(taxonomy.chat, deadline=deadline, min_confidence=least)
                return SearchPolicy(replace(taxonomy, chat=chat))
            case "task":
                return TaskPolicy(taxonomy, self._workspace, self._context)
            case _:
                return RoutingPolicy(taxonomy, self._workspace)

    def _add(self, policy: Policy) -> None:
        taxonomy = policy.taxonomy
        source = Rules(taxonomy) if self._settings.mode == "rules" else Local(taxonomy, self._models)
        self._entries[taxonomy.name] = Entry(taxonomy, source, policy, {})
