"""Drafts a brand profile from a table of past posts."""

import logging
from collections import Counter
from pathlib import Path

import regex

from captionzoo.data_pipeline.readers import Column, read_table
from captionzoo.errors import UsageError, UserError, unknown_name
from captionzoo.posts.brief import MAX_CHARACTERS, Brief
from captionzoo.posts.checks.facts import find_facts
from captionzoo.posts.checks.wording import wording_faults
from captionzoo.posts.maker import MAX_EXAMPLES
from captionzoo.posts.profile import EMOJI_ALLOWED, Profile
from captionzoo.posts.ranking import guess_voice
from captionzoo.posts.shortlist import distinct
from captionzoo.posts.tags import HANDLE, HASHTAG, find_tags, tag_key
from captionzoo.posts.text import emoji_spans, plain, replace_spans, stems
from captionzoo.posts.voices import find_voice

log = logging.getLogger(__name__)

MAX_POSTS = 500  # a longer history is sampled evenly
STANDING_SHARE = 0.5
STANDING_POSTS = 3
MAX_STANDING_TAGS = 2
USUAL_SHARE = 0.95
EXAMPLE_WORDS = range(10, 46)
CANDIDATES = 60
EXAMPLES_ALIKE = 0.4  # far stricter than for posts: four examples should show four subjects
_NOT_ITS_OWN_POST = regex.compile(r"RT @|\.?@")  # a repost or a reply


def read_past_posts(
    path: Path,
    account: str | None = None,
    text_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> list[str]:
    """The texts of one account."""
    texts = ("caption", "text", "post", "tweet", "tweet text", "full text", "post text", "message", "content")
    columns = {
        "text": Column(texts, "--text-column", text_column, last_resorts=("description", "title")),
        "account": Column(("brand",), "--account", required=bool(account), last_resorts=("account", "username")),
    }
    by_account: dict[str, list[str]] = {}
    for row in read_table(path, columns, encoding=encoding, sheet=sheet):
        if row.values["text"]:
            by_account.setdefault(_account_key(row.values["account"]), []).append(row.values["text"])
    if not by_account:
        raise UserError(f"{path} holds no posts.")
    if not account and len(named := sorted(filter(None, by_account))) > 1:
        raise UsageError(f"{path} holds the posts of {', '.join(named[:30])}. Choose one with --account.")
    if account and _account_key(account) not in by_account:
        raise unknown_name("--account", account, sorted(by_account)[:30])
    return by_account[_account_key(account)] if account else [text for posts in by_account.values() for text in posts]


def draft_profile(posts: list[str], voice: str | None = None) -> Profile:
    """Banned words cannot be told from what was posted, so they are left to the user."""
    posts = list(dict.fromkeys(posts))
    posts = [post for post in posts if not _NOT_ITS_OWN_POST.match(post)] or posts
    count = min(len(posts), MAX_POSTS)
    posts = [plain(posts[index * len(posts) // count][:MAX_CHARACTERS]) for index in range(count)]
    if not voice:
        voice = guess_voice(posts)
        log.info(
            'The voice "%s" is a rough guess from the words of %d posts. Change it if it is not you.', voice, count
        )
    usual_emoji = sorted(len(emoji_spans(post)) for post in posts)[int(USUAL_SHARE * count)]
    return Profile(
        voice=find_voice(voice),
        emoji=next(use for use, most in EMOJI_ALLOWED.items() if most is None or usual_emoji <= most),
        hashtags=_standing(posts, HASHTAG),
        mentions=_standing(posts, HANDLE),
        examples=_examples(posts),
    )


def _account_key(name: str) -> str:
    return name.casefold().removeprefix("@")


def _standing(posts: list[str], kind: str) -> tuple[str, ...]:
    """Each in its commonest spelling."""
    by_post = [{tag.key: tag.text for tag in find_tags(post) if tag.kind == kind} for post in posts]
    spellings = Counter(text for found in by_post for text in found.values())
    commonest = {tag_key(text): text for text, _ in reversed(spellings.most_common())}
    uses = Counter(key for found in by_post for key in found).most_common(MAX_STANDING_TAGS)
    return tuple(commonest[key] for key, count in uses if count >= max(STANDING_POSTS, STANDING_SHARE * len(posts)))


def _examples(posts: list[str]) -> tuple[str, ...]:
    """Posts in the brand's commonest words, with the least that a writer could wrongly copy: tags, facts, claims."""
    texts = [text for text in map(_without_closing_tags, posts) if len(text.split()) in EXAMPLE_WORDS]
    frequency = Counter(word for text in texts for word in set(stems(text)))

    def unfitness(text: str) -> tuple[int, float]:
        risks = [*find_tags(text), *(fact for fact in find_facts(text) if fact.sure), *wording_faults(text, Brief())]
        unfinished = not regex.search(r"[.!?”\"][^\w:]*$", text) or text.endswith(("...", "…"))
        words = sorted(frequency[word] for word in stems(text)) or [0]
        return len(risks) + unfinished, -words[len(words) // 2]

    return tuple(distinct(sorted(texts, key=unfitness)[:CANDIDATES], Brief(), EXAMPLES_ALIKE)[:MAX_EXAMPLES])


def _without_closing_tags(post: str) -> str:
    """Also without the words that only lead to a closing link ("Read more:")."""
    masked = replace_spans(post, [(tag.start, tag.end, " " * len(tag.text)) for tag in find_tags(post)])
    text = post[: len(masked.rstrip())].replace("\u2800", " ")  # Instagram users fill empty lines with blank Braille
    return regex.sub(r"(?<=[.!?]) [^.!?]*:$", "", " ".join(text.split()))
