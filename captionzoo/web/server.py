"""Puts the guard, the API and the page together, and serves them."""

import logging
import mimetypes
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles

import captionzoo
from captionzoo.errors import UsageError, UserError
from captionzoo.web.guard import Guard, is_loopback, refusal
from captionzoo.web.routes import api
from captionzoo.web.studio import ModelError, Studio

log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
MIN_TOKEN_CHARACTERS = 16
TOKEN_ADVICE = (
    f"Set CAPTIONZOO_TOKEN to {MIN_TOKEN_CHARACTERS} or more random ASCII characters without spaces, "
    'such as those from: python -c "import secrets; print(secrets.token_urlsafe())"'
)

mimetypes.add_type("text/javascript", ".js")  # Windows's registry may say text/plain, which browsers do not run


class Server:
    """Making one takes the port, so that a wrong address is refused before anything slow."""

    def __init__(self, studio: Studio, host: str = "127.0.0.1", port: int = 0, token: str | None = None) -> None:
        if token and not (len(token) >= MIN_TOKEN_CHARACTERS and all("!" <= each <= "~" for each in token)):
            raise UsageError(f"The token is too weak or cannot be sent. {TOKEN_ADVICE}")
        if not token and not is_loopback(host):
            raise UsageError(f'Other machines could reach --host "{host}", so it needs a token. {TOKEN_ADVICE}')
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except (OSError, OverflowError) as error:
            raise UserError(f"Cannot listen on {host}, port {port}: {error}. Pass another --port or --host.") from error
        # Connections inherit this. Without it, an answer's body waits 40 ms for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}/"
        self.studio = studio
        self._app = Guard(_application(studio), token)

    @contextmanager
    def running(self) -> Iterator[threading.Thread]:
        """Serves from another thread until the block ends, which cancels the requests in hand."""
        config = uvicorn.Config(self._app, lifespan="off", ws="none", log_config=None, access_log=False)
        server = _AbruptServer(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), daemon=True)
        with self.studio.progress.listening():
            thread.start()
            try:
                yield thread
            finally:
                server.should_exit = True
                thread.join()


class _AbruptServer(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A post could take minutes, and the page asks again for what was cut off.
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


def _application(studio: Studio) -> FastAPI:
    app = FastAPI(
        title="captionzoo",
        summary="Captions, posts and memes. If the server has a token, send it as a bearer token.",
        version=captionzoo.__version__,
        docs_url=None,  # both of FastAPI's viewers load scripts from other sites
        redoc_url=None,
        exception_handlers={UserError: _refuse, RequestValidationError: _refuse_fields},
    )
    app.state.studio = studio
    app.state.instance = secrets.token_hex(8)
    app.include_router(api)
    app.mount("/", StaticFiles(directory=STATIC, html=True))
    return app


async def _refuse(request: Request, error: UserError) -> Response:
    return refusal(503 if isinstance(error, ModelError) else 400, str(error))


async def _refuse_fields(request: Request, error: RequestValidationError) -> Response:
    """One message, where FastAPI's own answer would send the whole upload back."""
    fault = error.errors()[0]
    if fault["type"] == "json_invalid" or len(fault["loc"]) == 1:
        return refusal(422, 'The body must be a JSON object, sent with "Content-Type: application/json".')
    return refusal(422, f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}.")
