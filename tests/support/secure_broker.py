"""One real broker with TLS, mutual TLS, every SASL mechanism and ACLs, and a token endpoint for it."""

import base64
import contextlib
import secrets
import threading
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from pathlib import Path

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from kafka import admin as kafka_admin

from sealstream.kafka.broker.node import Broker, free_ports
from sealstream.kafka.clients import open_admin
from sealstream.kafka.connection import Connection
from sealstream.kafka.security_tokens import UnsecuredTokens

USER = "alice"
PASSWORD = f"{secrets.token_hex(8)} =é"
PREFIX = "allowed"
LOGINS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "mutual")


class Authority:
    """Issues NAME.pem and NAME.key into its folder. Its own certificate is ca.pem."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._sign("ca", self._key, x509.BasicConstraints(ca=True, path_length=None))

    def issue(self, name: str, password: str = "") -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        self._sign(name, key, x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
        lock = serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
        pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
        (self.folder / f"{name}.key").write_bytes(pem)

    def _sign(self, name: str, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType) -> None:
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={common}") for common in ("ca", name))
        now, day = datetime.now(UTC), timedelta(days=1)
        unsigned = x509.CertificateBuilder(
            issuer, subject, key.public_key(), 1 + secrets.randbits(64), now - day, now + day
        )
        certificate = unsigned.add_extension(extension, critical=False).sign(self._key, hashes.SHA256())
        (self.folder / f"{name}.pem").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))


class SecureBroker(msgspec.Struct, frozen=True):
    plain_port: int
    sasl_port: int
    mutual_port: int
    token_url: str
    trusted: Path  # the folders of two authorities
    stranger: Path

    def connection(self, login: str, changes: dict[str, str | None] | None = None, prefix: str = PREFIX) -> Connection:
        """A connection that logs in as USER, until `changes` replace or remove some of its properties."""
        properties = {"ssl.ca.location": str(self.trusted / "ca.pem"), **self._login(login), **(changes or {})}
        port = self.mutual_port if login == "mutual" else self.sasl_port
        return Connection(f"127.0.0.1:{port}", prefix, {k: v for k, v in properties.items() if v is not None})

    def _login(self, login: str) -> dict[str, str]:
        if login == "mutual":
            return {
                "security.protocol": "ssl",
                "ssl.certificate.location": str(self.trusted / f"{USER}.pem"),
                "ssl.key.location": str(self.trusted / f"{USER}.key"),
                "ssl.key.password": PASSWORD,
            }
        sasl = {"security.protocol": "SASL_SSL", "sasl.mechanism": login}
        if login != "OAUTHBEARER":
            return sasl | {"sasl.username": USER, "sasl.password": PASSWORD}
        oidc = {"method": "oidc", "token.endpoint.url": self.token_url, "client.id": USER, "client.secret": PASSWORD}
        return sasl | {f"sasl.oauthbearer.{name}": value for name, value in oidc.items()}


@contextlib.contextmanager
def secure_broker(folder: Path) -> Iterator[SecureBroker]:
    trusted, stranger = Authority(folder / "trusted"), Authority(folder / "stranger")
    trusted.issue("broker")
    trusted.issue(USER, PASSWORD)
    stranger.issue(USER, PASSWORD)
    with token_endpoint() as token_url:
        plain, sasl, mutual = free_ports(3)
        broker = Broker(plain)
        broker.properties = _listeners(broker, sasl, mutual) | _security(trusted.folder)
        with broker:
            _add_user(Connection(broker.bootstrap_servers))
            yield SecureBroker(plain, sasl, mutual, token_url, trusted.folder, stranger.folder)


def _listeners(broker: Broker, sasl: int, mutual: int) -> dict[str, str]:
    public = f"PLAINTEXT://{broker.bootstrap_servers},SASL_SSL://127.0.0.1:{sasl},SSL://127.0.0.1:{mutual}"
    return {
        "listeners": f"{public},CONTROLLER://127.0.0.1:{broker.controller_port}",
        "advertised.listeners": public,
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
    }


def _security(certificates: Path) -> dict[str, str]:
    keystore = certificates / "keystore.pem"
    keystore.write_text((certificates / "broker.key").read_text() + (certificates / "broker.pem").read_text())
    modules = {
        "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}"',
        "scram-sha-256": "scram.ScramLoginModule required",
        "scram-sha-512": "scram.ScramLoginModule required",
        "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
    }
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(keystore),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(certificates / "ca.pem"),
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "sasl.enabled.mechanisms": ",".join(modules).upper(),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        **{
            f"listener.name.sasl_ssl.{mechanism}.sasl.jaas.config": f"org.apache.kafka.common.security.{module};"
            for mechanism, module in modules.items()
        },
    }


def _add_user(connection: Connection) -> None:
    """Give USER a password, and rights over the names that start with PREFIX."""
    rights = {
        "TOPIC": ("CREATE", "DESCRIBE_CONFIGS", "READ", "WRITE"),
        "GROUP": ("READ",),
        "TRANSACTIONAL_ID": ("WRITE",),
    }
    acls = [
        kafka_admin.ACL(
            f"User:{USER}",
            "*",
            kafka_admin.ACLOperation[operation],
            kafka_admin.ACLPermissionType.ALLOW,
            kafka_admin.ResourcePattern(
                kafka_admin.ResourceType[kind], PREFIX, kafka_admin.ACLResourcePatternType.PREFIXED
            ),
        )
        for kind, operations in rights.items()
        for operation in operations
    ]
    with open_admin(connection) as admin:
        for mechanism in (kafka_admin.ScramMechanism.SCRAM_SHA_256, kafka_admin.ScramMechanism.SCRAM_SHA_512):
            admin.alter_user_scram_credentials([kafka_admin.UserScramCredentialUpsertion(USER, mechanism, PASSWORD)])
        assert not admin.create_acls(acls)["failed"]


class _TokenHandler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        form = self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        token = UnsecuredTokens({"sasl.oauthbearer.config": f"principal={USER}"}).token()
        answers = {
            "/token": (200, {"access_token": token, "expires_in": 300}),
            "/counted": (200, {"access_token": secrets.token_hex(4), "expires_in": "300"}),
            "/empty": (200, {}),
            "/moved": (302, {}),
        }
        known = login == f"{USER}:{PASSWORD}" and form.startswith(b"grant_type=client_credentials")
        status, body = answers[self.path] if known else (401, {})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Location", "/token")
        self.end_headers()
        self.wfile.write(msgspec.json.encode(body))

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def token_endpoint() -> Iterator[str]:
    with HTTPServer(("127.0.0.1", 0), _TokenHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/token"
        finally:
            server.shutdown()
