"""The headers that make a sealed intent a CloudEvent, by the Kafka binding's binary mode."""

from urllib.parse import quote

from sealstream.model.intent import SealedIntent


def intent_headers(intent: SealedIntent) -> list[tuple[str, bytes]]:
    """There is no `ce_time`: a replay must give the same headers, so they depend on the intent alone."""
    # CloudEvents forbids control characters, and bridges copy these values into HTTP headers.
    subject = "/".join(quote(name, safe="") for name in intent.run)
    return [
        ("ce_specversion", b"1.0"),
        ("ce_id", intent.id.encode()),
        ("ce_type", b"sealstream.intent.sealed.v1"),
        ("ce_source", b"/sealstream"),
        ("ce_subject", subject.encode()),
        ("content-type", b"application/json"),
    ]
