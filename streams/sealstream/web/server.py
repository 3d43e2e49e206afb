"""Runs the app until it is told to stop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from sealstream.errors import SettingsError
from sealstream.web.access import Access
from sealstream.web.app import make_app
from sealstream.web.site import Site

_THREADS = 32  # so that a few pages that wait for a broker hold up no others
_ADDRESS_BYTES = 65_536  # A run's address has both of its names, and a form's has that address again.
_STOP_SECONDS = 3


def serve(site: Site, access: Access, stop: threading.Event, announce: Callable[[str], None]) -> None:
    """`announce` gets the server's address once it is listening."""
    asyncio.run(_serve(site, access, stop, announce))


async def _serve(site: Site, access: Access, stop: threading.Event, announce: Callable[[str], None]) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    runner = web.AppRunner(
        make_app(site, access),
        access_log=None,
        shutdown_timeout=_STOP_SECONDS,
        max_line_size=_ADDRESS_BYTES,
        max_field_size=_ADDRESS_BYTES,
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, access.host, access.port).start()
        except (OSError, UnicodeError) as error:
            place = f"{access.host} port {access.port}"
            raise SettingsError(f"cannot listen on {place}: {error}; choose another --host or --port") from None
        host, port = runner.addresses[0][:2]
        announce(f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/")
        await asyncio.to_thread(stop.wait)
    finally:
        stop.set()
        await runner.cleanup()
