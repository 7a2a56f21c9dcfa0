"""Checks a training table's voice labels with a judge."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captionzoo.errors import UserError
from captionzoo.posts.metrics.judges import ClassifierJudge, digests, load_judge
from captionzoo.posts.metrics.scoring import Wanted, post_in, read_entries
from captionzoo.posts.metrics.verdicts import Judge, Verdict, ask, voice_figures
from captionzoo.posts.training.table import POST_NAMES, VOICE_NAMES, Example
from captionzoo.posts.voices import find_voice
from captionzoo.storage import replacing

log = logging.getLogger(__name__)

NEW_COLUMNS = ("judged_voice", "agrees")


def audit(
    table: str | Path,
    out: str | Path | None = None,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    **judging: Any,
) -> dict[str, Any]:
    """How often a judge names a post's label. `out` is a new file for the table with its verdicts.

    `judging` are the arguments of `load_judge`.
    """
    wanted: Wanted = {"post": (POST_NAMES, text_column), "voice": (VOICE_NAMES, label_column)}
    opened, entries = read_entries(Path(table), wanted, "post", encoding, sheet)
    if out:
        opened.check_output(Path(out))
        if Path(out).exists():
            raise UserError(f"{out} exists already. Name another file as --out.")
    labelled = {}
    for entry in entries:
        try:
            if (post := post_in(entry.cells["post"])) and (label := str(entry.cells.get("voice") or "").strip()):
                labelled[entry.number] = post, find_voice(label)
        except UserError as error:
            raise UserError(f"{entry.place}: {error}") from error
    if not labelled:
        raise UserError(f"{table} has no row with both a post and a voice. Check --text-column and --label-column.")
    judge = load_judge(**judging)
    judged = {number: pair for number, pair in labelled.items() if pair[1] in judge.voices}
    if not judged:
        raise UserError(f"The judge knows none of the voices in {table}, but only {', '.join(judge.voices)}.")
    posts, labels = zip(*judged.values(), strict=True)
    verdicts = _verdicts(judge, posts)
    if out:
        added: dict[int, Sequence[Any]] = {entry.number: (None, None) for entry in entries}
        for number, label, verdict in zip(judged, labels, verdicts, strict=True):
            added[number] = verdict.voice, "yes" if verdict.voice == label else "no"
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        with replacing(Path(out)) as scratch:
            opened.write(scratch, NEW_COLUMNS, added)
    counts = {"posts": len(judged), "unjudged": len(entries) - len(judged), "judge": judge.name}
    return counts | voice_figures(labels, verdicts, judge.voices)


def agreed(examples: list[Example], judge: Judge) -> list[Example]:
    """Without the posts that the judge gives another voice. It has no say on a voice that it does not know."""
    judged = [each for each in examples if each.brief.voice in judge.voices]
    pairs = zip(judged, _verdicts(judge, [each.post for each in judged]), strict=True)
    doubted = {each.post for each, verdict in pairs if verdict.voice != each.brief.voice}
    kept = [each for each in examples if each.post not in doubted]
    if not kept:
        raise UserError(f"The judge {judge.name} agrees with no label. Check the voices, or leave out audit=.")
    before, after = (Counter(each.brief.voice for each in side) for side in (examples, kept))
    log.info("The audit keeps %s.", ", ".join(f"{after[voice]:,} of {before[voice]:,} {voice}" for voice in before))
    return kept


def _verdicts(judge: Judge, posts: Sequence[str]) -> list[Verdict]:
    if isinstance(judge, ClassifierJudge) and (known := sum(bool(digests([post]) & judge.seen) for post in posts)):
        log.warning(
            "The judge was trained on %d of these %d posts, and may only repeat their labels.", known, len(posts)
        )
    return ask(judge, posts)
