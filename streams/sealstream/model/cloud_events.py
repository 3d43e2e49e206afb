"""The Kafka headers that make a published record a CloudEvent."""


def event_headers(event_id: str, kind: str, version: int, **attributes: str) -> list[tuple[str, bytes]]:
    """`attributes` are the optional ones, such as `time` and `subject`."""
    return [
        ("ce_specversion", b"1.0"),
        ("ce_id", event_id.encode()),
        ("ce_type", f"sealstream.{kind}.v{version}".encode()),
        ("ce_source", b"/sealstream"),
        *((f"ce_{name}", value.encode()) for name, value in attributes.items()),
        ("content-type", b"application/json"),
    ]
