"""Cues from how things were put around a gap, whatever their topic: a new request, a correction, a go-ahead."""

import functools
import re
from itertools import pairwise

from sealstream.boundaries.activity import Cues
from sealstream.boundaries.scene import Scene
from sealstream.text.words import split_words

_OPENING_CHARACTERS = 160

# Each phrase is one word or two, and a Chinese or Japanese character is a word. `^` stands for the start of the text.
_PHRASES = {
    "next": "next, now, new, another, other, also, move on, moving on, 次, 接下, 下一, 另外, 다음",
    "still": (
        "still, again, same, didn't, doesn't, isn't, not working, wrong, broke, broken, まだ, 还是, 仍然, 아직, 여전히"
    ),
    "instead": (
        "^ no, ^ nope, ^ wait, ^ hmm, ^ but, instead, actually, meant, revert, undo, rather, a bit, なく, 不是, 不要"
    ),
    "it": "it, that, this, those, these, them",
    "yes": (
        "^ y, ^ yes, ^ yeah, ^ yep, ^ ok, ^ okay, ^ sure, ^ go, do it, ^ continue, ^ proceed, はい, ^ 好, 继续, ^ 네"
    ),
    "praise": (
        "^ great, ^ nice, ^ good, ^ perfect, ^ cool, ^ awesome, ^ thanks, ^ excellent, looks good, lgtm, ^ merged"
    ),
    "review": "review, reviewer, comment, comments, feedback, finding, findings, nit, レビ, 指摘, 审查, 리뷰",
    "checks": "lint, linter, ci, typecheck, clippy, failing, failure, failures, fails, failed, unused, coverage",
    "error": "error, exception, traceback, bug, crash, panic, エラ, 报错, 错误, 에러, 오류",
    "add": (
        "add, create, implement, build, make, support, feature, want, let's, lets, 追加, 実装, 添加, 实现, 추가, 구현"
    ),
    "docs": "doc, docs, readme, readme.md, document, documentation, changelog, claude.md, agents.md, 文档, 문서",
    "test": "test, tests, テス, 测试, 테스트",
    "ship": "commit, push, pr, pull request, コミ, 提交, 커밋",
    "release": "release, bump, version, tag, deploy, publish",
    "conflict": "conflict, conflicts, rebase, merge",
    "concedes": (
        "you're right, absolutely right, good catch, good point, good call, fair point, my mistake, apologies, 得对"
    ),
    "explores": "explore, understand, investigate, examine, start by, me look",
    "finished": "done, complete, completed, committed, pushed, merged, 完了, 完成, 완료",
    "plan": "plan, 計画, 计划, 계획",
    "question": "?",
    "turns_to": "^ now, ^ next, ^ let's, ^ lets, ok now, okay now, great now, ok let's, ok lets, now let's, now lets",
    "observes": "when, whenever, currently, right now, notice, noticed, seems, there is, there's, 目前, 现在, 发现",
    "tidy": "simplify, refactor, cleanup, clean up",
}
_KIND_OF_PHRASE = {
    " ".join(phrase.split() if phrase[0] == "^" else split_words(phrase)): kind
    for kind, phrases in _PHRASES.items()
    for phrase in phrases.split(", ")
}

_NUMBERED = tuple("# task phase step item issue fix bug part milestone story finding comment pr slice wave".split())  # noqa: SIM905
_parted_at_numbers = re.compile(r"([0-9]+)").split


def phrases(scene: Scene) -> set[str]:
    """The kinds of phrase that open the prompt, the reply and the agent's last word, such as `reply:concedes`."""
    prompts, remarks = scene.gap.prompts, scene.opening.remarks
    texts = {
        "prompt": prompts[-1:],
        "reply": remarks[:1] if prompts else [],
        "aim": remarks[-1:] + scene.gap.todos("in_progress")[-1:],
    }
    return {f"{name}:{kind}" for name, each in texts.items() for text in each for kind in _kinds_in(text)}


def numbering(scene: Scene) -> Cues:
    """Whether another item of a plan is named, as with "Task 3"."""
    remarks, gap = scene.opening.remarks, scene.gap
    if not (new := _numbers(remarks[:1] + remarks[-1:] + gap.todos("in_progress")[-1:] + gap.prompts[-3:])):
        return {"new_number": False, "same_number": False}
    old = _numbers(scene.before.remarks[-4:] + scene.before.todos("in_progress") + scene.earlier_prompts[-3:])
    return {"new_number": not new <= old, "same_number": new <= old}


def _kinds_in(text: str) -> set[str]:
    words = split_words(text[:_OPENING_CHARACTERS])
    found = _KIND_OF_PHRASE.keys() & [*words, *map(" ".join, pairwise(["^", *words]))]
    return {_KIND_OF_PHRASE[phrase] for phrase in found}


def _numbers(texts: list[str]) -> set[str]:
    return {number for text in texts for number in _numbers_of(text)}


@functools.lru_cache(256)
def _numbers_of(text: str) -> list[str]:
    parts = _parted_at_numbers(text[:_OPENING_CHARACTERS].lower())
    return [number for lead, number in zip(parts[::2], parts[1::2], strict=False) if lead.rstrip().endswith(_NUMBERED)]
