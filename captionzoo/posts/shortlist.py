"""Mends, checks and ranks the drafts for one brief."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Set
from difflib import SequenceMatcher
from functools import cache

from captionzoo.posts.brief import Brief
from captionzoo.posts.checks.guarantees import faults, finish, last_resort
from captionzoo.posts.ranking import rank
from captionzoo.posts.text import stems

log = logging.getLogger(__name__)

NEAR_DUPLICATE = 0.8  # share of meaningful words that two posts have in the same order

Check = Callable[[str, Brief], list[str]]  # a post's faults


def no_faults(post: str, brief: Brief) -> list[str]:
    """The check for a line whose meaning cannot be judged."""
    return []


class Shortlist:
    """The check of meaning is the slow one, so only a post that would be chosen meets it."""

    def __init__(self, brief: Brief, meaning: Check, used: Set[str]) -> None:
        self.brief = brief
        self.used = used
        self.rejections = Counter[str]()
        self._seen = {last_resort(brief)}
        self._exact: list[str] = []
        self._keeps_meaning = cache(lambda post: self._passes(post, meaning))

    def add(self, drafts: Iterable[str]) -> None:
        """Takes them in the writer's order."""
        for draft in drafts:
            if (post := finish(draft, self.brief)) not in self._seen:
                self._seen.add(post)
                if self._passes(post, faults):
                    self._exact.append(post)

    def best(self, n: int) -> list[str]:
        """Up to `n` different posts that pass every check."""
        chosen: list[str] = []
        for post in rank(self._exact, self.brief, self.used):
            if len(chosen) < n and post in distinct([*chosen, post], self.brief) and self._keeps_meaning(post):
                chosen.append(post)
        return chosen

    def _passes(self, post: str, check: Check) -> bool:
        if found := check(post, self.brief):
            log.debug("Rejected %r, which %s.", post, "; ".join(found))
            self.rejections.update(found)
        return not found


def distinct(posts: list[str], brief: Brief, alike: float = NEAR_DUPLICATE) -> list[str]:
    """Without those that are nearly the same as an earlier one."""
    kept: dict[str, list[str]] = {}
    for post in posts:
        words = stems(brief.read(post).prose)
        if all(SequenceMatcher(None, words, other, autojunk=False).ratio() < alike for other in kept.values()):
            kept[post] = words
    return list(kept)
