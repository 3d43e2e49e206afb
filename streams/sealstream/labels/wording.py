"""A request, read once into the parts that cues, models and policies look at."""

from typing import Self

import msgspec

from sealstream.labels.request import Request
from sealstream.labels.shapes import attachment_shape, paths_in, shapes_in
from sealstream.labels.words import split_words, tidy

# People say what they want before or after what they paste, so the middle of a long text is passed over.
HEAD_CHARACTERS = 700
TAIL_CHARACTERS = 300
FILES_READ = 20


class Wording(msgspec.Struct, frozen=True):
    request: Request
    text: str
    words: list[str]
    shapes: frozenset[str]
    paths: list[str]  # named in the text

    @classmethod
    def of(cls, request: Request) -> Self:
        text = tidy(ends_of(request.text.strip(), HEAD_CHARACTERS, TAIL_CHARACTERS))
        paths = paths_in(text)
        shapes = shapes_in(text) | set(map(attachment_shape, request.attachments)) | ({"<file>"} if paths else set())
        return cls(request, text, split_words(text), frozenset(shapes), paths)

    @property
    def is_blank(self) -> bool:
        return not self.request.attachments and not any(map(str.isalnum, self.text))

    @property
    def files_in_play(self) -> list[str]:
        return [*self.paths, *(tidy(path[-200:]).lower().replace("\\", "/") for path in self.request.files[-FILES_READ:])]


def ends_of(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail else f"{text[:head]}\n{text[-tail:]}"
