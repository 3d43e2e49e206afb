"""A blocking client for any server that speaks the OpenAI chat-completions protocol."""

import os
import threading
import time
import weakref
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from sealstream.errors import FileError, ModelError, SettingsError
from sealstream.files import read_text

KEY_VARIABLE = "SEALSTREAM_LLM_KEY"


class ChatSettings(Struct, frozen=True):
    """Where the model is. The key is in `key_file` or the environment, never here, so settings are safe to print."""

    base_url: str
    model: str
    key_file: Path | None = None
    concurrency: int = 8
    retries: int = 2

    def __post_init__(self) -> None:
        _check_url(self.base_url)
        if not self.model.strip():
            raise SettingsError("the chat model needs a name")
        if self.concurrency < 1 or self.retries < 0:
            raise SettingsError("the chat model's concurrency must be at least 1, and its retries at least 0")

    def read_key(self) -> str | None:
        try:
            key = (read_text(self.key_file) if self.key_file else os.environ.get(KEY_VARIABLE, "")).strip()
        except FileError as error:
            raise SettingsError(str(error)) from error
        if (key or self.key_file) and not (key and all("!" <= character <= "~" for character in key)):
            raise SettingsError(f"{self.key_file or KEY_VARIABLE} must hold the key alone, as one word of ASCII")
        return key or None


class Reply(Struct, frozen=True):
    """What the model said. A server that does not count tokens gives zeros."""

    text: str
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0


class Usage(Struct, frozen=True):
    """Totals over calls. `calls` and `seconds` include the failures."""

    calls: int = 0
    failures: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0

    def __str__(self) -> str:
        return (
            f"{self.calls:,} calls, {self.failures:,} failed, {self.prompt_tokens:,} tokens in, "
            f"{self.completion_tokens:,} out, {1000 * self.seconds / (self.calls or 1):,.0f} ms a call"
        )


class ChatClient:
    """Share one among threads: they then share its connections and its bound on concurrency."""

    def __init__(self, settings: ChatSettings) -> None:
        # aiohttp takes a fifth of a second to import, which only those who use a chat model should pay.
        from sealstream.classifiers.chat_session import ChatSession

        self.settings = settings
        self._session = ChatSession(settings)
        self._usage: dict[str, Usage] = {}
        self._lock = threading.Lock()
        self._finalizer = weakref.finalize(self, self._session.close)

    def complete(
        self, system: str, user: str, *, purpose: str, max_tokens: int, timeout: float, schema: object = None
    ) -> Reply:
        """The model's reply, or a `ModelError`, within `timeout` seconds: queueing, connecting and retries included.

        A server that can will hold the reply to the JSON `schema`. Not all can, so check the reply all the same.
        """
        started = time.monotonic()
        reply = Reply("")
        try:
            reply = self._session.complete(_request(system, user, max_tokens, schema), timeout)
        finally:
            self._record(purpose, reply, time.monotonic() - started)
        if not reply.text:
            raise ModelError("the chat model's reply is empty")
        return reply

    def usage(self) -> dict[str, Usage]:
        """Tokens and latency so far, by purpose."""
        with self._lock:
            return dict(self._usage)

    def close(self) -> None:
        """Drop the connections now. It also happens when the client is collected."""
        self._finalizer()

    def _record(self, purpose: str, reply: Reply, seconds: float) -> None:
        with self._lock:
            so_far = self._usage.get(purpose, Usage())
            self._usage[purpose] = Usage(
                so_far.calls + 1,
                so_far.failures + (not reply.text),
                so_far.prompt_tokens + reply.prompt_tokens,
                so_far.completion_tokens + reply.completion_tokens,
                so_far.seconds + seconds,
            )


def _request(system: str, user: str, max_tokens: int, schema: object) -> dict[str, object]:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    request = {"messages": messages, "max_tokens": max_tokens, "temperature": 0}
    form = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
    return {**request, "response_format": form} if schema else request


def _check_url(url: str) -> None:
    """The messages leave the URL out, in case it holds a password."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise SettingsError("the chat model's base URL must look like https://HOST/v1 or http://HOST:PORT/v1")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise SettingsError(f"the chat model's base URL cannot hold a password or a query; put a key in {KEY_VARIABLE}")
