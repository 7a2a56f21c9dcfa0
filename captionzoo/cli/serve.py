"""Serve a web page and an HTTP API for captions, posts and memes. By default only this machine can reach them.

examples:
  captionzoo serve
  captionzoo serve --run runs/mine --run runs/other --port 8080
  captionzoo serve --brand brand.toml --endpoint http://localhost:8080/v1 --model NAME
"""

import argparse
import logging
import os
from pathlib import Path

from captionzoo.cli.common import add_json_option, at_least, emit, given

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's options."""
    parser.add_argument("--port", type=at_least(0), default=8000, metavar="N", help="default 8000; 0 takes a free one")
    parser.add_argument("--host", default="127.0.0.1", help="any but loopback needs a token in CAPTIONZOO_TOKEN")
    parser.add_argument("--preload", action="store_true", help="download and load every model at the start")
    parser.add_argument("--run", action="append", default=[], help="a captioner to offer; may be repeated")
    add_json_option(parser)

    posts = parser.add_argument_group("posts; see `captionzoo post --help`")
    posts.add_argument("--brand", type=Path, metavar="FILE")
    for option, metavar in {"--post-run": "RUN", "--endpoint": "URL", "--model": "NAME", "--describer": "NAME"}.items():
        posts.add_argument(option, metavar=metavar)

    memes = parser.add_argument_group("memes; see `captionzoo meme --help`")
    for option, metavar in {"--meme-run": "RUN", "--emotion-run": "RUN", "--templates": "DIR"}.items():
        memes.add_argument(option, metavar=metavar)
    memes.add_argument("--font", action="append", metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    """Serves until Ctrl-C."""
    from captionzoo.memes.maker import MemeMaker
    from captionzoo.posts.maker import PostMaker
    from captionzoo.posts.profile import load_profile
    from captionzoo.web.server import Server
    from captionzoo.web.studio import Studio

    studio = Studio(
        arguments.run,
        MemeMaker(arguments.meme_run, **given(arguments, ("emotion_run", "templates", "font"))),
        PostMaker(arguments.post_run, **given(arguments, ("endpoint", "model", "describer"))),
        arguments.brand and load_profile(arguments.brand),
    )
    server = Server(studio, arguments.host, arguments.port, os.environ.get("CAPTIONZOO_TOKEN"))
    with server.running() as thread:
        try:
            emit(arguments, {"url": server.url}, f"Serving at {server.url}")
            studio.warm_up(everything=arguments.preload)
            log.info("Ready. Ctrl-C stops the server.")
            while thread.is_alive():
                thread.join(0.5)  # on Windows, Ctrl-C cannot end a wait that has no timeout
        except KeyboardInterrupt:
            log.info("Stopped.")
            # A post or a download cannot be interrupted and could take minutes, and the server has nothing to save.
            os._exit(0)
    return 1
