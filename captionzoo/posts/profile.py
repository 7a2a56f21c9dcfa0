"""A brand profile: a small TOML file with what all of a brand's posts share."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from captionzoo.data_pipeline.readers import read_text
from captionzoo.errors import UserError, unknown_name
from captionzoo.posts.platforms import DEFAULT_PLATFORM, PLATFORMS, Platform, platform_key
from captionzoo.posts.voices import VOICES, find_voice

FORMAT = "captionzoo-brand"
VERSION = 1
MAX_BYTES = 100_000
EMOJI_ALLOWED = {"none": 0, "few": 2, "any": None}  # in one post
LIMITS = ("limit", "max_hashtags", "max_mentions", "max_links")


def _key(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class Profile:
    """What all of a brand's posts share."""

    voice: str = _key("", f"One of: {', '.join(VOICES)}.")
    traits: tuple[str, ...] = _key((), 'Your own words for the voice, such as ["dry", "curious"], in place of its own.')
    platform: str = _key("", f"One of: {', '.join(PLATFORMS)}.")
    emoji: str = _key("any", '"none", "few" (two at most) or "any".')
    accounts: tuple[str, ...] = _key((), 'Your own handles. Only these may follow words such as "Find us at".')
    hashtags: tuple[str, ...] = _key((), "Every post but one of grave news gets these hashtags, handles and links.")
    mentions: tuple[str, ...] = ()
    urls: tuple[str, ...] = ()
    banned: tuple[str, ...] = _key((), "Words and phrases that a writer must not use.")
    examples: tuple[str, ...] = _key((), "Posts that sound like you. Writers that take examples use the first four.")
    limits: Mapping[str, Mapping[str, int]] = field(
        default_factory=dict,
        metadata={"meaning": "To change a platform's limits:\n# [limits.instagram]\n# max_hashtags = 30"},
    )

    def find_platform(self, name: str | None) -> Platform:
        """The one named, or else the profile's, with the profile's limits."""
        key = platform_key(name or self.platform or DEFAULT_PLATFORM)
        limits: Mapping[str, Any] = self.limits.get(key, {})
        return replace(PLATFORMS[key], **limits)

    def to_toml(self) -> str:
        """The file, with a comment on each key."""
        parts = [tomli_w.dumps({"format": FORMAT, "version": VERSION})]
        for key in fields(self):
            if key.metadata:
                parts.append(f"\n# {key.metadata['meaning']}\n")
            if key.name != "limits" or self.limits:
                parts.append(tomli_w.dumps({key.name: getattr(self, key.name)}))
        return "".join(parts)


def find_profile(brand: str | Path | Profile | None) -> Profile:
    """From a path or a profile; without either, an empty one."""
    return brand if isinstance(brand, Profile) else load_profile(brand) if brand else Profile()


def load_profile(path: str | Path) -> Profile:
    """Names the file and the key of any mistake."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"There is no brand profile {path}. `captionzoo brand --out {path.name}` makes one.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 1000} kB, too large for a brand profile.")
    try:
        content = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f'{path} is not valid TOML: {error}. Text goes in "straight quotes", lists in [ ].') from error
    if content.pop("format", None) != FORMAT:
        raise UserError(
            f'{path} is not a brand profile, which starts with format = "{FORMAT}" and version = {VERSION}.'
        )
    if (version := content.pop("version", None)) != VERSION:
        raise UserError(f"{path} has version {version!r}, and this release reads version {VERSION}.")
    try:
        return Profile(**{key: _checked(key, value) for key, value in content.items()})
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _checked(key: str, value: Any) -> Any:
    defaults = {key.name: key.default for key in fields(Profile)}
    if key not in defaults:
        raise unknown_name("key", key, defaults)
    if key == "limits":
        return _checked_limits(value)
    if isinstance(defaults[key], tuple):
        if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
            raise UserError(f'{key} must be a list of texts, such as {key} = ["one", "another"].')
        return tuple(value)
    if not isinstance(value, str):
        raise UserError(f"{key} must be text in quotes.")
    if key == "emoji":
        if value.lower() not in EMOJI_ALLOWED:
            raise unknown_name("emoji use", value, EMOJI_ALLOWED)
        return value.lower()
    return value and (find_voice if key == "voice" else platform_key)(value)


def _checked_limits(tables: Any) -> dict[str, dict[str, int]]:
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise UserError("limits go under a heading that names the platform, such as [limits.x].")
    for key, value in (pair for table in tables.values() for pair in table.items()):
        if key not in LIMITS:
            raise UserError(f"{key} is no limit ({', '.join(LIMITS)}). Other keys go above the first [limits] heading.")
        if type(value) is not int or value < 0:
            raise UserError(f"{key} must be a whole number, 0 or more.")
    return {platform_key(name): table for name, table in tables.items()}
