"""Tokens for SASL OAUTHBEARER."""

import base64
import functools
import http.client
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from sealstream.errors import BrokerError, SettingsError

_TIMEOUT_SECONDS = 5
_MAX_ANSWER_BYTES = 1_000_000
_RENEW_AFTER = 0.8  # of a token's life
_is_plain_url = re.compile(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?(/[!-~]*)?", re.I | re.A).fullmatch


class _Grant(msgspec.Struct, frozen=True):
    access_token: str
    expires_in: float = 60


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties = properties

    def _property(self, name: str) -> str:
        return self._properties.get(f"sasl.oauthbearer.{name}", "")

    def extensions(self) -> dict[str, str]:
        return _pairs(self._property("extensions").split(","))


class OidcTokens(_Tokens):
    """OAuth's client credentials grant (RFC 6749, section 4.4)."""

    def token(self) -> str:
        issuer = _issuer(*map(self._property, ("token.endpoint.url", "client.id", "client.secret", "scope")))
        return issuer.token()


class UnsecuredTokens(_Tokens):
    """Tokens with no signature, which Kafka's own validator for development accepts."""

    def token(self) -> str:
        principal = _pairs(self._property("config").split()).get("principal")
        if not principal:
            raise SettingsError("sasl.oauthbearer.config needs principal=NAME")
        now = int(time.time())
        parts = ({"alg": "none"}, {"sub": principal, "iat": now, "exp": now + 3600})
        return "".join(base64.urlsafe_b64encode(msgspec.json.encode(part)).decode().rstrip("=") + "." for part in parts)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would hand the client's secret to whichever host a redirect names."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class _Issuer:
    def __init__(self, url: str, client_id: str, secret: str, scope: str) -> None:
        if not _is_plain_url(url):
            raise SettingsError("sasl.oauthbearer.token.endpoint.url must be an http(s) URL with no login in it")
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        login = base64.b64encode(f"{client_id}:{secret}".encode()).decode()
        self._request = urllib.request.Request(
            url, urllib.parse.urlencode(form).encode(), {"Authorization": f"Basic {login}"}
        )
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        if (now := time.time()) >= self._renew_at:
            grant = self._ask()
            self._token, self._renew_at = grant.access_token, now + grant.expires_in * _RENEW_AFTER
        return self._token

    def _ask(self) -> _Grant:
        try:
            with urllib.request.build_opener(_NoRedirects).open(self._request, timeout=_TIMEOUT_SECONDS) as answer:
                return msgspec.json.decode(answer.read(_MAX_ANSWER_BYTES), type=_Grant, strict=False)
        except urllib.error.HTTPError as error:
            cause = f"it answered {error.code}; check sasl.oauthbearer.client.id, client.secret and scope"
        except msgspec.DecodeError:
            cause = "its answer has no access_token"
        except (OSError, http.client.HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        raise BrokerError(f"no token from {self._request.full_url.partition('?')[0]}: {cause}")


# A worker opens dozens of connections, and they share one token.
_issuer = functools.lru_cache(maxsize=16)(_Issuer)


def _pairs(items: list[str]) -> dict[str, str]:
    return {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in items) if name.strip()}
