"""`serve`: the editor, for this machine only."""

import errno
import os
import socket
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import suppress

import uvicorn

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.web.app import create_app
from sceneforge.web.guards import LOOPBACK
from sceneforge.web.networks import Networks


def serve(
    port: int = 8642,
    *,
    browser: bool = True,
    weights: StrPath | Iterable[StrPath] | None = None,
    device: str | None = None,
) -> None:
    """Print the editor's address, open it in a `browser`, and serve until Ctrl+C. Port 0 takes any free one.

    `weights` are files or run folders, each of which replaces the shipped network of its kind.
    """
    app = create_app(Networks([weights] if isinstance(weights, str | os.PathLike) else weights or (), device))
    config = uvicorn.Config(app, log_level="warning", ws="none", proxy_headers=False, timeout_graceful_shutdown=1)
    with _listener(port) as listener, suppress(KeyboardInterrupt):
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        print(f"The editor is at {address} (Ctrl+C stops it)", flush=True)
        if browser:  # A text-mode browser would not return until it is closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        uvicorn.Server(config).run([listener])


def _listener(port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise SceneforgeError(f"--port must be from 0 to 65535, not {port}")
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({os.strerror(error.errno or 0)})"
        raise SceneforgeError(f"port {port} {cause}; choose another with --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each small answer may wait 40 ms.
    return listener
