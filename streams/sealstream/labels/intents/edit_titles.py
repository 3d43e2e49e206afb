"""Makes titles from an intent's edits alone: the files, definitions, headings and comments that came or went."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from sealstream.labels.intents.context import Edit, IntentContext
from sealstream.labels.intents.subjects import MAX_TITLE, fitted, imperative, plain, sentences
from sealstream.text.paths import file_name, kind_of

_DEFINITION = re.compile(
    r"^[ \t]*(?:(?:export|default|pub(?:\(\w+\))?|async|public|private|internal|static|sealed|final) )*"
    r"(?:def|class|func(?: \([^()]*\))?|fn|function|struct|enum|interface|trait|type|const(?= \w+ = (?:async )?\())"
    r" (\w{4,})(?= *[(<:={\[]| \w+ *{|\n)",
    re.MULTILINE,
)
_TEST_CASE = re.compile(r"""\b(?:it|test)\(["'`]([^"'`\n]{12,})|\b(?:def|fn|func) [Tt]est_?(\w{12,})""")
_SECTION = re.compile(r"^#{2,4} +(?:[\d.]+ )?(\w.{2,50})$", re.MULTILINE)
_HEADING = re.compile(r"^(?:# +|title: *[\"']?)(\w.+?)[\"']?$", re.MULTILINE)
_COMMENT = re.compile(
    r'^[ \t]*(?:/\*+|//[/!]?|#|"""|--|\{/\*)\s+(?:\* )?(\w[^\n]*(?:\n[ \t]*(?://[/!]?|#|\*) \w.*)?)', re.M
)
_DOCSTRING = re.compile(r'"""\s*(\w.+?)(?:"""|$)', re.MULTILINE)
_PACKAGE = re.compile(r"^Package \w+ (?:provides|implements|defines|contains) ")
_COMMENT_END = re.compile(r"\. | \((?![^()]{0,40}\))| \((?:e\.g|i\.e)")
_COMMENT_MARK = re.compile(r"\n\W+|\*/.*")
_RULE = re.compile(r"[-─━*#_]{3,}")
_NOT_PROSE = re.compile(r"copyright|licen[sc]e|spdx|eslint|noqa|biome-|shellcheck|todo|mark:|[={}]", re.IGNORECASE)
_VERSION = re.compile(r"""(?i:version)\w*["']?\s*[:=]\s*["']?v?(\d+\.\d+[\w.-]*)""")
_SETTING = re.compile(r"""\s*(?:(?:export|const|let|var|static|pub) )*["']?([\w.@/-]{3,})["']? *[:=] *(.+?)[,;]?""")
_REPEATED = re.compile(r"^(.{3,}?)\1+$")  # an edit that replaces every match lists each
_IDENTIFIER = re.compile(r"\b(?:[A-Za-z][a-z\d]+(?:[A-Z][a-z\d]+)+|[A-Za-z]{2,}(?:_[A-Za-z\d]+)+)\b")
_UNTELLING_NAME = re.compile(
    r"(?:index|main|mod|lib|page|layout|route|default|\+page|types|utils|tests|__init__|skill)\.\w+", re.IGNORECASE
)
_PLACE_AFTER = {"Add": "to", "Remove": "from"}
_FILES_DESCRIBED = 3
_MINOR = 0.3  # a file with less than this part of the main file's weight is left out of a list

Titled = tuple[str, str]
"""How a title was made, and the title."""


def edit_titles(context: IntentContext) -> Iterator[Titled]:
    """Each is true of some of the edits. The ranker judges whether that is enough of them."""
    edits, paths = context.edits, list(context.paths)
    if not paths:
        return
    new = [path for path in paths if context.changes.get(path) == "created"]
    gone = [path for path in paths if context.changes.get(path) == "deleted"]
    yield "files", _files(context, new, gone)
    if len(paths) <= 6 and (versions := _only_in(_VERSION, [edit for edit in edits if edit.removed])):
        yield "version", f"Set the version to {versions[0][0][:30]}"
    main = [path for path in paths[:_FILES_DESCRIBED] if context.weights[path] > _MINOR * context.weights[paths[0]]]
    for path in filter(new.__contains__, main):
        yield "new file", _new_file(path, next((edit.added for edit in edits if edit.path == path), ""))
    old = [edit for edit in edits if edit.path not in new]
    code = [edit for edit in edits if edit.path in main and not _is_prose(edit.path)]
    yield from _definitions([edit for edit in code if kind_of(edit.path) != "test"] or code)
    yield from _prose([edit for edit in old if edit.path in main and _is_prose(edit.path)], paths)
    yield from _comments([edit for edit in code if edit.path not in new])
    yield from _small_changes(old, paths)
    yield "names", _names(code, paths)


def listed(paths: Iterable[str], room: int = MAX_TITLE - 22) -> str:
    return _within(map(_name_of, paths), room)


def _files(context: IntentContext, new: list[str], gone: list[str]) -> str:
    """Say what happened to the main file, and to the others like it."""
    main, weights = next(iter(context.paths)), context.weights
    verb, alike = ("Add", new) if main in new else ("Delete", gone) if main in gone else ("Update", [*context.paths])
    named = [path for path in alike if weights[path] >= _MINOR * weights[main]]
    if verb == "Update" or sum(map(weights.__getitem__, named)) < _MINOR:
        return _listing("Update", map(_name_of, context.paths))
    others = [path for path in context.paths if path not in named]
    folders = {file_name(path[: -len(file_name(path)) - 1]) for path in named}
    is_placed = len(folders) == 1 and folders.isdisjoint(("", "src", "lib")) and "/" not in _name_of(main)
    ending = f" in {plain(folders.pop())}/" if is_placed else ""
    if verb == "Add" and others and all(kind_of(path) == "test" for path in others):
        ending += ", with tests"
    return _listing(verb, map(_name_of, named), ending if len(ending) < 28 else "")


def _new_file(path: str, text: str) -> str:
    """A new file usually starts by saying what it is for."""
    name = _name_of(path)
    if name.endswith("/SKILL.md"):
        return fitted(f"Add the {name.removesuffix('/SKILL.md')} skill")
    if _is_prose(path):
        purpose = heading[1].replace("`", "") if (heading := _HEADING.search(text)) else ""
        name = name if len(name) + len(purpose) <= MAX_TITLE - 6 else "a document"
    else:
        purpose = _PACKAGE.sub("", _first_comment(text).removeprefix(file_name(path))).lstrip(" :-—")
    return fitted(f"Add {name}: {purpose}") if " " in purpose else ""


def _definitions(code: list[Edit]) -> Iterator[Titled]:
    added, removed = _only_in(_DEFINITION, code), _only_in(_DEFINITION, [edit.reversed() for edit in code])
    if len(added) == len(removed) == 1:
        yield "replaced", fitted(f"Replace {removed[0][0]} with {added[0][0]} in {_name_of(added[0][1])}")
    for verb, found in ("Add", added), ("Remove", removed):
        if found:
            names = [name for name, path in found if path == found[0][1]]
            yield f"{verb} definitions", _listing(verb, names, f" {_PLACE_AFTER[verb]} {_name_of(found[0][1])}")
    for edit in code[:1]:
        if cases := _TEST_CASE.findall(edit.added):
            yield "test case", fitted(f"Add tests to {_name_of(edit.path)}: {''.join(cases[0]).replace('_', ' ')}")


def _prose(edits: list[Edit], paths: list[str]) -> Iterator[Titled]:
    if found := _only_in(_SECTION, edits):
        names = [f'"{plain(name.replace("`", ""))}"' for name, path in found if path == found[0][1]]
        yield "Add sections", _listing("Add", names, f" to {_name_of(found[0][1])}")
    for edit in edits[:1] if len(paths) <= 3 else ():
        if sentence := next((each for each in sentences(edit.added[:300]) if each.count(" ") > 3), ""):
            yield "new text", fitted(f"Note in {_name_of(edit.path)}: {sentence}")


def _comments(code: list[Edit]) -> Iterator[Titled]:
    """A comment that came with a change often says what the change does."""
    found = ((edit.path, comment) for edit in code[:6] if (comment := _first_comment(edit.added)))
    for (path, comment), _ in zip(found, range(2), strict=False):
        if order := imperative(comment):
            yield "order in a comment", fitted(f"{order} ({_name_of(path)})")
        else:
            yield "comment", fitted(f"Update {_name_of(path)}: {comment}")


def _small_changes(edits: list[Edit], paths: list[str]) -> Iterator[Titled]:
    """Spell out the change if most edits put the same few words in place of others."""
    swaps = [_swap(edit) for edit in edits]
    for swap, count in Counter(filter(None, swaps)).most_common(1):
        lead = f"{swap} {_PLACE_AFTER.get(swap.partition(' ')[0], 'in')}"
        title = f"{lead} {listed(paths, MAX_TITLE - len(lead) - 1)}"
        is_most = (
            count == len(edits) or 3 * count >= max(len(edits), 6) or (2 * count >= len(edits) and swaps[0] == swap)
        )
        if is_most and len(title) <= MAX_TITLE:
            yield "swap", title


def _swap(edit: Edit) -> str:
    if max(len(edit.added), len(edit.removed)) > 200 or not edit.is_whole:
        return ""
    if any(map(_DEFINITION.search, changed := (edit.added, edit.removed))) or any(map(_SECTION.search, changed)):
        return ""  # its name says more than its text
    before, after = _SETTING.fullmatch(edit.removed), _SETTING.fullmatch(edit.added)
    if after and (before[1] == after[1] if before else not edit.removed):
        value = after[2].strip("\"'")
        return plain(f"Set {after[1]} to {value}" if len(value) < 24 else f"{'Change' if before else 'Set'} {after[1]}")
    old, new = (_REPEATED.sub(r"\1", plain(text)).split() for text in (edit.removed, edit.added))
    for end in 0, -1:
        while min(len(old), len(new)) > 1 and old[end] == new[end]:
            del old[end], new[end]
    if old and new:
        old, new = ([word.strip("\"',;`") for word in words] for words in (old, new))
        return f"Change {' '.join(old)} to {' '.join(new)}" if old != new else ""
    line = " ".join(old or new)
    return f'{"Add" if new else "Remove"} "{line}"' if sum(map(str.isalpha, line)) > 4 else ""


def _names(edits: Sequence[Edit], paths: list[str]) -> str:
    """The identifiers that most of the changed lines bring in, or take out."""
    added = Counter(name for edit in edits[:8] for name in _IDENTIFIER.findall(edit.added))
    removed = Counter(name for edit in edits[:8] for name in _IDENTIFIER.findall(edit.removed))
    shrinks = sum(edit.atom.deleted_characters - 2 * edit.atom.inserted_characters for edit in edits) > 0
    counts, others = (removed, added) if shrinks else (added, removed)
    names, files = [name for name, _ in counts.most_common() if name not in others][:2], listed(paths, 34)
    some = (" and ".join(names[:count]) for count in range(len(names), 0, -1))
    titles = (f"Remove {each} from {files}" if shrinks else f"Update {files} for {each}" for each in some)
    return next((title for title in titles if len(title) <= MAX_TITLE), "")


def _first_comment(text: str) -> str:
    found = _DOCSTRING.search(text) or _COMMENT.search(text)
    comment = _COMMENT_MARK.sub(" ", found[1]) if found else ""
    sentence = _COMMENT_END.split(plain(_RULE.sub(" ", comment)))[0].replace("`", "")
    return sentence if sentence.count(" ") > 2 and not _NOT_PROSE.search(sentence) else ""


def _only_in(pattern: re.Pattern[str], edits: Sequence[Edit]) -> list[tuple[str, str]]:
    """Each name that the pattern finds in added lines and that no edit had before, with its file."""
    old = "\n".join(edit.atom.deleted for edit in edits)
    whole = (edit for edit in edits if edit.atom.deleted_characters <= len(edit.atom.deleted))
    return [(name, edit.path) for edit in whole for name in pattern.findall(edit.added) if name not in old]


def _is_prose(path: str) -> bool:
    return kind_of(path) in ("docs", "plan")


def _name_of(path: str) -> str:
    """The file's name, with its folder's if it is one that many files have."""
    name = file_name(path)
    folder = file_name(path[: -len(name) - 1]) if _UNTELLING_NAME.fullmatch(name) else ""
    return plain(f"{folder}/{name}" if folder else name)


def _listing(verb: str, names: Iterable[str], ending: str = "") -> str:
    text = _within(names, MAX_TITLE - len(verb) - len(ending) - 1)
    return fitted(f"{verb} {text}{ending}") if text else ""


def _within(all_names: Iterable[str], room: int) -> str:
    """As many of the names as fit, as "a, b and 3 more"."""
    names, text = list(dict.fromkeys(filter(None, all_names))), ""
    for count in range(min(len(names), 4), 0, -1):
        shown = names[:count] + [f"{len(names) - count} more"] * (count < len(names))
        text = " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
        if len(text) <= room:
            break
    return text
