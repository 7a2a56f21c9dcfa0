"""Draft a brand profile from past posts, to edit by hand and pass to `captionzoo post --brand`.

examples:
  captionzoo brand past-posts.csv --out brand.toml
  captionzoo brand all-clients.xlsx --account tarnside --out tarnside.toml
  captionzoo brand --voice sincerity --out brand.toml      (an empty profile)
"""

import argparse
from dataclasses import asdict
from pathlib import Path

from captionzoo.cli.common import add_json_option, emit, given
from captionzoo.errors import UserError
from captionzoo.posts.voices import VOICES, find_voice
from captionzoo.storage import replacing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("posts", nargs="?", type=Path, metavar="POSTS", help="CSV, Excel or JSON lines, a post a row")
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: only print it")
    parser.add_argument("--overwrite", action="store_true")
    parser.add_argument("--voice", help=f"{', '.join(VOICES)}; default: guessed from the posts")
    parser.add_argument("--account", metavar="NAME", help='whose posts, where a "brand" column names several')
    parser.add_argument("--text-column", metavar="NAME")
    parser.add_argument("--encoding", metavar="NAME", help="of a text file; default: detected")
    parser.add_argument("--sheet", metavar="NAME", help="of a spreadsheet")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from captionzoo.posts.drafting import draft_profile, read_past_posts
    from captionzoo.posts.profile import Profile

    out = arguments.out
    if out and out.exists() and (not arguments.overwrite or (arguments.posts and out.samefile(arguments.posts))):
        raise UserError(f"{out} exists. Choose another --out, or pass --overwrite if it is an old profile.")
    profile = Profile(voice=find_voice(arguments.voice) if arguments.voice else "")
    if arguments.posts:
        posts = read_past_posts(arguments.posts, **given(arguments, ("account", "text_column", "encoding", "sheet")))
        profile = draft_profile(posts, profile.voice)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as scratch:
            scratch.write_text(profile.to_toml(), encoding="utf-8")
    emit(arguments, asdict(profile), profile.to_toml().rstrip())
