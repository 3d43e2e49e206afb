"""What is known of each key, from a keyring and a trust file together."""

from collections import defaultdict
from collections.abc import Callable

from msgspec import Struct

from sealstream.errors import FileError
from sealstream.trust.keyring import Keyring
from sealstream.trust.keys import load_public_key
from sealstream.trust.public_key import key_text
from sealstream.trust.trust_file import Trust


class ListedKey(Struct, frozen=True):
    """A public key in base64. `file` is its file in the keyring, if it has one."""

    key: str
    file: str | None
    principals: tuple[str, ...]
    personas: tuple[str, ...]
    sealers: tuple[str, ...]
    revoked: bool


def list_keys(keyring: Keyring, trust: Trust, report: Callable[[str], None]) -> list[ListedKey]:
    """The keyring's keys, then the trust file's others. A file that is no key is reported and passed over."""
    files: list[tuple[bytes, str | None]] = []
    for path in keyring.paths():
        try:
            files.append((load_public_key(path), str(path)))
        except FileError as error:
            report(str(error))
    names: defaultdict[tuple[bytes, str], tuple[str, ...]] = defaultdict(tuple)
    for grant in trust.grants:
        names[grant.key, grant.role] += (grant.name,)
    local = {key for key, _ in files}
    others = dict.fromkeys([grant.key for grant in trust.grants] + sorted(trust.revoked))
    return [
        ListedKey(
            key_text(key),
            file,
            names[key, "principal"],
            names[key, "persona"],
            names[key, "sealer"],
            key in trust.revoked,
        )
        for key, file in files + [(key, None) for key in others if key not in local]
    ]
