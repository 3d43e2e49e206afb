"""Gives aiokafka's clients the settings that kafka-python's get."""

import asyncio
from typing import Any

from aiokafka.abc import AbstractTokenProvider

from sealstream.kafka.connection import Connection


def aiokafka_options(connection: Connection) -> dict[str, Any]:
    """Keywords for any of aiokafka's clients: the servers, the client id and security."""
    options = connection.client_options()
    if tokens := options.get("sasl_oauth_token_provider"):
        options["sasl_oauth_token_provider"] = _AsyncTokens(tokens)
    return options


class _AsyncTokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Any) -> None:
        self._tokens = tokens

    async def token(self) -> str:
        return str(await asyncio.to_thread(self._tokens.token))

    def extensions(self) -> dict[str, str]:
        return dict(self._tokens.extensions())
