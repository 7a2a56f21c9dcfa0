"""The repairs that code can make to a draft without changing what it says."""

import regex

from captionzoo.posts.brief import Brief
from captionzoo.posts.profile import EMOJI_ALLOWED
from captionzoo.posts.tags import BROKEN_WORD, HASHTAG, LINK, Tag, part_hashtags, tag_key
from captionzoo.posts.text import Span, emoji_spans, is_within, plain, replace_spans

_WRAPPINGS = [
    (regex.compile(pattern, regex.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"\*\*(\S.*?)\*\*", r"\1"),
        (r"\[(https?://\S+)\]\(\1\)|\[([^\[\]\n]+)\]\((https?://\S+)\)", r"\2 \1\3"),
        (r"^(?:(?:sure|certainly)\W+)?here(?:['’]s| is) [^\n:]*\b(?:post|caption|tweet)\b[^\n:]*:\s+", ""),
        (r"^(?:post|caption):\s+", ""),
        (r"""^(?:["“]([^"“”]*)["”]|['‘]((?:[^'‘’]|\b['’]\b)*)['’])((?:\s+[#@h]\S+)*)$""", r"\1\2\3"),
    )
]
_NO_WORDS_FOLLOW = regex.compile(r"[^\p{L}\p{N}]*+$")
_AFTER_OPEN_PHRASE = regex.compile(r"(?i)(?<=\b(?:an?|the|our|your|of|at|for|from|with|and|to) )")
_ORDINARY_WORD = regex.compile(r"#\p{L}\p{Ll}*")
_UP_TO_A_SPACE = regex.compile(r"\S*")
_STUCK_PUNCTUATION = regex.compile(r"""[.,;:!?…)\]"”'’*]*+ ?""")


def unwrap(draft: str) -> str:
    """Takes off what a chat model puts around a post: a preamble, quotes, Markdown."""
    draft = plain(draft)
    for pattern, replacement in _WRAPPINGS:
        draft = pattern.sub(replacement, draft)
    return draft


def mend(text: str, brief: Brief, forcibly: bool = False) -> str:
    """`forcibly` also undoes a repeated or unknown tag in mid-sentence, which may not read well."""
    text = _limit_emoji(text, brief)
    text = _restore_entities(text, brief)
    text = _free_tags(part_hashtags(text), brief)
    text = _settle_tags(text, brief, forcibly)
    text = _free_links(text, brief)
    if forcibly and (missing := brief.missing_entities(text)):
        body, closing = split_closing_hashtags(text, brief)
        text = f"{' | '.join(filter(None, [body, *missing]))} {closing}"
    return _add_tags(plain(text), brief)


def split_closing_hashtags(text: str, brief: Brief) -> tuple[str, str]:
    """The post's body, and the hashtags after it."""
    end = len(text.rstrip())
    for tag in reversed(brief.read(text).tags):
        if tag.kind != HASHTAG or text[tag.end : end].strip() or _is_in_sentence(tag, text):
            break
        end = tag.start
    return text[:end].rstrip(), text[end:].strip()


def closes(tag: Tag, prose: str) -> bool:
    """Whether the tag stands after the post's last words, and is no part of them."""
    return bool(_NO_WORDS_FOLLOW.match(prose, tag.end)) and not _is_in_sentence(tag, prose)


def spare_emoji(text: str, brief: Brief) -> list[Span]:
    """Those past the number that the brand allows."""
    allowed = EMOJI_ALLOWED[brief.emoji]
    if allowed is None:
        return []
    reading = brief.read(text)
    return [span for span in emoji_spans(reading.prose) if not is_within(span, reading.entities)][allowed:]


def _limit_emoji(text: str, brief: Brief) -> str:
    for start, end in reversed(spare_emoji(text, brief)):
        before = text[:start].rstrip(" ")
        after = text[end:].lstrip(" ")
        text = before + ("" if regex.match(r"[.,;:!?]", after) else " ") + after
    return text


def _restore_entities(text: str, brief: Brief) -> str:
    """Once is enough for a name like "Art", which may also be a plain word; "eVolvr" has no other spelling."""
    for name in sorted(brief.entities, key=len):
        places = [span for span, found in brief.read(text).entities.items() if found == name]
        if not regex.search(r"\p{Ll}\p{Lu}", name):
            places = places[:1] if name in brief.missing_entities(text) else []
        text = replace_spans(text, [(*span, name) for span in places])
    return text


def _free_tags(text: str, brief: Brief) -> str:
    """A tag that the platform would cut or miss gets its space, or becomes a plain word and is added at the end."""
    reading = brief.read(text)
    edits = []
    for tag in reading.tags:
        if tag.kind == LINK or is_within(tag[:2], reading.entities):
            continue
        before = text[: tag.start][-1:].strip()
        after = _UP_TO_A_SPACE.match(text, tag.end)[0]
        is_enclosed = regex.match(r"""[\p{Ps}\p{Pi}"']""", before) or regex.match(r"[^\P{P}#＃]+\w", after)
        if tag.kind == HASHTAG and (BROKEN_WORD.match(after) or (brief.platform.spaced_tags and is_enclosed)):
            edits.append((tag.start, tag.start + 1, ""))
        elif brief.platform.spaced_tags:
            left = "" if before in ("", "(") else " "
            right = " " if tag.kind == HASHTAG and regex.match(r"\p{P}*\p{S}", after) else ""
            edits.append((tag.start, tag.end, left + tag.text + right))
    return replace_spans(text, edits)


def _settle_tags(text: str, brief: Brief, forcibly: bool) -> str:
    wanted = {tag_key(tag): tag for tag in brief.tags}
    reading = brief.read(text)
    edits = []
    required = set(wanted)
    for tag in reading.tags:
        if tag.key in wanted:
            settled = wanted.pop(tag.key)
        elif closes(tag, reading.prose) and (tag.kind == HASHTAG or tag.key in required):
            settled = ""
        elif forcibly or _ORDINARY_WORD.fullmatch(tag.text):
            settled = "" if tag.kind == LINK else tag.text[1:]
        else:
            continue
        edits.append((tag.start, tag.end, settled))
    return replace_spans(text, edits)


def _is_in_sentence(tag: Tag, prose: str) -> bool:
    """As in "a walk in the #rain." Without the full stop, only a word that needs a noun tells."""
    ends_sentence = regex.search(r"\w,? $", prose[: tag.start]) and prose[tag.end :].startswith((".", "!", "?"))
    return bool(ends_sentence or _AFTER_OPEN_PHRASE.match(prose, tag.start))


def _free_links(text: str, brief: Brief) -> str:
    """Some apps take what touches a link for part of it. A line break stands in for a full stop."""
    reading = brief.read(text)
    for link in reversed(reading.tags):
        if link.kind == LINK and not is_within(link[:2], reading.entities):
            stuck = _STUCK_PUNCTUATION.match(text, link.end)
            goes_on = not _NO_WORDS_FOLLOW.match(reading.prose, stuck.end())
            gap = "\n" if goes_on and regex.search(r"[.!?]", stuck[0]) else " "
            before = regex.sub(r"""[(\["“]$""", "", text[: link.start])
            text = f"{before} {link.text}{gap}{text[stuck.end() :]}"
    return text


def _add_tags(text: str, brief: Brief) -> str:
    missing = brief.missing_tags(text)
    if not missing:
        return text
    body, closing = split_closing_hashtags(text, brief)
    gap = "\n\n" if "\n\n" in body else " "
    others, hashtags = ([tag for tag in missing if (tag[0] == "#") == side] for side in (False, True))
    return f"{body}{gap}{' '.join(filter(None, [*others, closing, *hashtags]))}".strip()
