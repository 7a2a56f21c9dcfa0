"""How to search."""

from dataclasses import dataclass

from captionzoo.errors import UsageError, unknown_name

METHODS = ("beam", "random-beam", "sample")
MAX_BEAMS = 256
IMPOSSIBLE = -1e9  # the score of what is ruled out


@dataclass(frozen=True)
class SearchOptions:
    """Greedy decoding is one beam. With "sample", the beams are independent draws."""

    method: str = "beam"
    beams: int = 3
    min_length: int = 1
    max_length: int = 24  # tokens, not counting the end
    length_penalty: float = 0.7  # a score is the log-probability divided by length ** length_penalty
    no_repeat: int = 4  # no run of this many tokens comes twice; 3 would ban "a red cup beside a red cup"
    temperature: float = 1.0
    top_k: int = 0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise unknown_name("search method", self.method, METHODS)
        rules = {
            f"beams must be from 1 to {MAX_BEAMS}": 1 <= self.beams <= MAX_BEAMS,
            f"min_length must be from 0 to max_length ({self.max_length})": 0 <= self.min_length <= self.max_length,
            "temperature must be above 0": self.temperature > 0,
            "top_p must be above 0 and at most 1": 0 < self.top_p <= 1,
            "top_k and no_repeat must be 0 or more": min(self.top_k, self.no_repeat) >= 0,
        }
        for rule, holds in rules.items():
            if not holds:
                raise UsageError(f"{rule}.")
