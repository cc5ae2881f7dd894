"""Serves localstripe on a free loopback port. As shipped, it listens on every interface."""

import socket

from aiohttp import web
from localstripe import resources, server  # type: ignore[import-untyped]

# Every instance would write to the same file in /tmp.
resources.Store.dump_to_disk = lambda _store: None

listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on 127.0.0.1:{listener.getsockname()[1]}.")
web.run_app(server.app, sock=listener, print=None)
