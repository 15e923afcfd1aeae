"""The routes: each turns a request's JSON into one call, and its result or its error into a response."""

import mimetypes
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from sceneforge.errors import SceneforgeError
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.scene_writer import encode_json
from sceneforge.web import grammars
from sceneforge.web.guards import GUARDS
from sceneforge.web.memory import MAX_UPLOAD_BYTES, Forgotten, Uploads
from sceneforge.web.networks import Networks
from sceneforge.web.photos import PhotoView
from sceneforge.web.scenes import SceneView


def create_app(networks: Networks) -> Starlette:
    """The page and its API, as an ASGI application."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may call it plain text, which browsers refuse to run.
    uploads = Uploads()
    scenes, photos = SceneView(uploads, networks), PhotoView(uploads, networks)
    # One call at a time on each lane, so the views need no locks, and a slow grammar holds up no edit.
    sampling, editing = CapacityLimiter(1), CapacityLimiter(1)
    about = {"grammars": grammars.bundled_texts(), "imageSuffixes": IMAGE_SUFFIXES, "maxUploadBytes": MAX_UPLOAD_BYTES}
    routes = [
        Route("/api/about", lambda _: _json(about)),
        _route("grammar/samples", grammars.samples, sampling),
        _route("grammar/graph", grammars.and_or_graph, sampling),
        _route("grammar/scene", grammars.sample_file, sampling),
        _route("upload", uploads.add, editing),
        _route("scene/detect", scenes.detect, editing),
        _route("scene/show", scenes.show, editing),
        _route("scene/drag", scenes.drag, editing),
        _route("scene/spot", scenes.spot, editing),
        _route("scene/download", scenes.download, editing),
        _route("photo/show", photos.show, editing),
        _route("photo/download", photos.download, editing),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, middleware=GUARDS, max_body_size=MAX_UPLOAD_BYTES)


def _route(name: str, function: Callable[[Any], Any], lane: CapacityLimiter) -> Route:
    """The type of the function's argument says how the body is read. Bytes, in or out, pass as they are."""
    wanted = next(iter(get_type_hints(function).values()))

    async def answer(request: Request) -> Response:
        body = await request.body()
        try:
            argument = body if wanted is bytes else msgspec.json.decode(body, type=wanted)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return _json({"message": f"the request is not understood: {error}"}, 400)
        try:
            result = await to_thread.run_sync(function, argument, limiter=lane, abandon_on_cancel=True)
        except Forgotten:
            return _json({"message": "upload the file again"}, 410)
        except SceneforgeError as error:
            line = error.line if isinstance(error, grammars.Mistake) else None
            return _json({"message": str(error), "kind": type(error).__name__, "line": line}, 422)
        return Response(result, media_type="application/octet-stream") if isinstance(result, bytes) else _json(result)

    return Route(f"/api/{name}", answer, methods=["POST"])


def _json(value: object, status: int = 200) -> Response:
    return Response(encode_json(value), status, media_type="application/json")
