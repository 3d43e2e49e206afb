"""A request, read once into the parts that cues, models and policies look at."""

import functools

from sealstream.labels.request import Request
from sealstream.labels.shapes import attachment_shape, has_shape, paths_in
from sealstream.labels.words import split_words, tidy

# People say what they want before or after what they paste, so the middle of a long text is passed over.
HEAD_CHARACTERS = 700
TAIL_CHARACTERS = 300
FILES_READ = 20


class Wording:
    def __init__(self, request: Request) -> None:
        self.request = request
        # Tidying can lengthen a text, so it is cut again.
        self.text = _ends(tidy(_ends(request.text.strip())))
        self.words = split_words(self.text)
        self._shapes = dict.fromkeys(map(attachment_shape, request.attachments), True)

    @functools.cached_property
    def paths(self) -> list[str]:
        """The files that the text names."""
        return paths_in(self.text)

    def has(self, shape: str) -> bool:
        """Looked for only when asked, since the patterns are most of what the rules cost."""
        if shape not in self._shapes:
            self._shapes[shape] = bool(self.paths) if shape == "<file>" else has_shape(self.text, shape)
        return self._shapes[shape]

    @property
    def is_blank(self) -> bool:
        return not self.request.attachments and not any(map(str.isalnum, self.text))

    @property
    def files_in_play(self) -> list[str]:
        return [
            *self.paths,
            *(tidy(path[-200:]).lower().replace("\\", "/") for path in self.request.files[-FILES_READ:]),
        ]


def ends_of(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail else f"{text[:head]}\n{text[-tail:]}"


def _ends(text: str) -> str:
    return ends_of(text, HEAD_CHARACTERS, TAIL_CHARACTERS)
