"""What a capture policy says, and where it is found: in the settings, and in the folders that a run works in."""

import contextlib
import fnmatch
import os
import posixpath
import re
import subprocess
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sealstream.errors import FileError, SettingsError
from sealstream.text.files import read_toml
from sealstream.transcripts.spelling import repository_name

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# A level's place in this list has a bit for code and a bit for prompts, so two levels are joined with `|`.
Level = Literal["everything", "no-code", "no-prompts", "metadata"]
LEVELS: tuple[Level, ...] = get_args(Level)

POLICY_FILE = ".sealstream.toml"


class CapturePolicy(Struct, frozen=True, kw_only=True):
    """The fields are named as the settings are. A server turns `reads_repositories` off: no run is on its disk."""

    capture: Level = "everything"
    skip_repositories: tuple[str, ...] = ()
    withhold_paths: tuple[str, ...] = ()
    mask_patterns: tuple[str, ...] = ()
    mask_emails: bool = False
    mask: bool = True
    reads_repositories: bool = True

    def __post_init__(self) -> None:
        if self.capture not in LEVELS:
            raise SettingsError(f"capture is one of {', '.join(LEVELS)}, not {self.capture!r}")
        if not all(
            isinstance(each, tuple) for each in (self.skip_repositories, self.withhold_paths, self.mask_patterns)
        ):
            raise SettingsError("a policy's repositories, paths and patterns are tuples of strings")
        for number, pattern in enumerate(self.mask_patterns, 1):
            try:
                re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:  # the pattern may spell out a secret
                raise SettingsError(f"mask_patterns: number {number} is no regular expression: {error}") from None
        if self.withhold_paths:
            path_patterns(self.withhold_paths)

    def tightened(self, file: "RepositoryFile") -> "CapturePolicy":
        return replace(
            self,
            capture=LEVELS[LEVELS.index(self.capture) | LEVELS.index(file.capture)],
            mask_patterns=tuple(dict.fromkeys(self.mask_patterns + file.mask_patterns)),
            mask_emails=self.mask_emails or file.mask_emails,
        )

    def skips(self, *names: str | None) -> bool:
        """Whether a pattern matches one of these repositories or folders, or a folder above it."""
        patterns = [os.path.expanduser(each).lower().rstrip("/") for each in self.skip_repositories]  # noqa: PTH111
        places = [name.replace("\\", "/").lower() + "/" for name in names if name]
        return any(
            fnmatch.fnmatchcase(place, f"{start}{pattern}/*")
            for pattern in patterns
            for place in places
            for start in ("", "*/")
        )


class RepositoryFile(Struct, frozen=True, forbid_unknown_fields=True):
    """Each field can only take away from what the settings allow."""

    skip: bool = False
    capture: Level = "everything"
    withhold_paths: tuple[str, ...] = ()
    mask_patterns: tuple[str, ...] = ()
    mask_emails: bool = False


def files_above(folder: str) -> list[tuple[str, RepositoryFile]]:
    """The policy files in this folder and those above, each after its own folder. The folder may be gone."""
    found = []
    for above, path in _policy_paths(folder):
        if os.path.lexists(path):
            try:
                file = msgspec.convert(read_toml(Path(path)), RepositoryFile)
                CapturePolicy(withhold_paths=file.withhold_paths, mask_patterns=file.mask_patterns)
            except (FileError, SettingsError, msgspec.ValidationError) as error:
                problem = str(error) if isinstance(error, FileError) else f"{path}: {error}"
                raise SettingsError(f"{problem}; nothing more is read or sent until it is mended") from None
            found.append((above, file))
    return found


@lru_cache(maxsize=256)  # they are looked for again at each request
def _policy_paths(folder: str) -> tuple[tuple[str, str], ...]:
    paths = []
    while os.path.isabs(folder):  # noqa: PTH117 - every run comes here, and `Path` is slow
        paths.append((folder, f"{folder.rstrip('/')}/{POLICY_FILE}"))
        folder = above if (above := posixpath.dirname(folder)) != folder else ""
    return tuple(paths)


@lru_cache(maxsize=256)
def path_patterns(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise SettingsError(f"withhold_paths: {error}") from None


@lru_cache(maxsize=1_024)
def remotes_of(folder: str) -> list[str | None]:
    """Most logs name only a folder, so git is asked which repository that is."""
    with contextlib.suppress(OSError, ValueError, StopIteration):
        present = next(each for each in (Path(folder), *Path(folder).parents) if each.is_absolute() and each.is_dir())
        command = ["git", "-C", str(present), "config", "--get-regexp", r"^remote\..*\.url$"]
        lines = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace").stdout.splitlines()
        return [repository_name(line.partition(" ")[2], None) for line in lines]
    return []
