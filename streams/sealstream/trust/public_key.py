"""A public key's spellings: base64 of its 32 bytes, as in an atom, and PEM, as other tools want it."""

import base64

from nacl.bindings import crypto_core_ed25519_is_valid_point

from sealstream.errors import SettingsError
from sealstream.model.atom import KEY_BYTES


def key_text(public_key: bytes) -> str:
    return base64.b64encode(public_key).decode()


def parse_key(text: str) -> bytes:
    """The key that `key_text` spelled. An error leaves the text out, as it may be a secret pasted by mistake."""
    try:
        public_key = base64.b64decode(text.strip(), validate=True)
    except ValueError:
        public_key = b""
    return checked_key(public_key)


def checked_key(public_key: bytes) -> bytes:
    if len(public_key) != KEY_BYTES:
        raise SettingsError("a public key is 44 characters of base64, as `sealstream keys list` prints it")
    if not crypto_core_ed25519_is_valid_point(public_key):
        raise SettingsError("not a usable Ed25519 public key: it is mistyped, or of small order, so anyone can sign")
    return public_key


def key_pem(public_key: bytes) -> str:
    """The key as a SubjectPublicKeyInfo, which is what `openssl pkey -pubout` writes."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = Ed25519PublicKey.from_public_bytes(public_key)
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
