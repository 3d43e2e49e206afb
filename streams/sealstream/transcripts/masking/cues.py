"""Looks for many short texts in one pass. Most text has none of those that a rule starts from, and needs no more."""

from collections.abc import Iterable

import re2


class Cues:
    def __init__(self, cues: Iterable[bytes]) -> None:
        self._cues = tuple(dict.fromkeys(cues))
        options = re2.Options()
        options.literal, options.encoding = True, re2.Options.Encoding.LATIN1
        self._search = re2.Set.SearchSet(options)
        for cue in self._cues:
            self._search.Add(cue)
        self._search.Compile()

    def found_in(self, text: bytes) -> set[bytes]:
        """Each cue that is anywhere in the text, even inside another."""
        numbers = self._search.Match(text)
        return {self._cues[number] for number in numbers} if numbers else set()
