"""One self-contained page that sets writers side by side."""

from pathlib import Path
from typing import NamedTuple

from captionzoo.evaluation.comparison_page import publish
from captionzoo.evaluation.metrics import interval
from captionzoo.posts.metrics.measuring import KINDS, Measured, Written

EXAMPLES = 6
# Each figure's heading and format.
SCORES = {
    "accuracy": ("Voice accuracy", "{:.0%}"),
    "macro_f1": ("Voice macro F1", "{:.2f}"),
    "cosine": ("Cosine to the real post", "{:.3f}"),
    "clipscore": ("CLIPScore", "{:.3f}"),
    "clipscore_without_attributes": ("CLIPScore without attributes", "{:.3f}"),
    "drafts_passing": ("Drafts that pass", "{:.0%}"),
    "last_resorts": ("Last resorts", "{:.0%}"),
}
COVERAGE = {
    f"{prefix}coverage_{kind}": (f"{kind.capitalize()} {where}", "{:.0%}")
    for prefix, where in {"draft_": "in drafts", "": "in posts"}.items()
    for kind in KINDS
}


class Section(NamedTuple):
    """One set of briefs on the page."""

    title: str
    note: str
    results: dict[str, tuple[list[Written], Measured]]  # by writer, all for the same briefs
    examples: int = EXAMPLES

    @property
    def figures(self) -> dict[str, dict]:
        """By writer."""
        return {name: measured.figures for name, (_, measured) in self.results.items()}

    def columns(self, table: dict[str, tuple[str, str]]) -> dict[str, tuple[str, str]]:
        """Those of the table for which some writer has a figure."""
        return {key: column for key, column in table.items() if any(key in each for each in self.figures.values())}

    def leads(self) -> list[tuple[str, str, str, bool]]:
        """For each main score: its heading, the best writer, the next, and whether chance cannot explain the lead."""
        leads = []
        for key in ("accuracy", "cosine", "clipscore"):
            ranked = sorted(
                (name for name, each in self.figures.items() if key in each), key=lambda name: -self.figures[name][key]
            )
            if len(ranked) > 1:
                best, second = (self.results[name][1].draws[key] for name in ranked[:2])
                leads.append((SCORES[key][0], ranked[0], ranked[1], interval(best - second)[0] > 0))
        return leads


def write_page(out: Path, title: str, sections: list[Section]) -> None:
    """As one HTML file."""
    publish(out, "writers.html.jinja", title=title, sections=sections, tables={"Scores": SCORES, "Coverage": COVERAGE})
