"""The package's imports follow the order that docs/architecture.md gives, also those inside functions."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "captionzoo"


def documented_levels():
    """Each folder or module's line in the tree."""
    tree = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("```")[1]
    lines = [line for line in tree.splitlines() if line.startswith("  ")]
    return {
        name: level for level, line in enumerate(lines) for name in re.findall(r"(?<= )(\w+)(?:/|\.py)(?=\s|$)", line)
    }


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("captionzoo."))


def test_a_part_imports_only_from_the_lines_above_its_own():
    levels = documented_levels() | {"__version__": -1}
    against = set()
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if not part.startswith("__"):
            assert part in levels, f"docs/architecture.md does not place {part}"
            upward = (other for other in imported_parts(path) if other != part and levels[other] >= levels[part])
            against |= {f"{path.relative_to(ROOT)} imports {other}" for other in upward}
    assert not against, "\n".join(sorted(against))
