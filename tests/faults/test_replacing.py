import os
import stat
import sys
from pathlib import Path

import pytest

from captionzoo.errors import UserError
from captionzoo.storage import replacing

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path, mode):
    target, link = tmp_path / "kept", tmp_path / "link.csv"
    target.write_text("old")
    target.chmod(mode)
    link.symlink_to(target)
    with replacing(link) as scratch:
        scratch.write_text("new")
        assert (scratch.suffix, stat.S_IMODE(scratch.stat().st_mode)) == (".csv", 0o600)
    assert (link.is_symlink(), target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (True, "new", mode)
    assert sorted(tmp_path.iterdir()) == [target, link]


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UserError, match="not a plain file"), replacing(tmp_path / "pipe"):
        pass


def test_the_new_copy_is_kept_while_another_program_holds_the_file(tmp_path, monkeypatch):
    def held_open(path, target):
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(Path, "replace", held_open)
    (tmp_path / "posts.xlsx").write_text("old")
    for name in ("posts-new.xlsx", "posts-new1.xlsx"):
        with pytest.raises(UserError, match=f"The new copy is .*{name}"), replacing(tmp_path / "posts.xlsx") as scratch:
            scratch.write_text(name)
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["posts-new.xlsx", "posts-new1.xlsx", "old"]


def test_redirected_output_keeps_its_emoji_under_a_code_page(command, tmp_path):
    (tmp_path / "plugin.py").write_text("print('caf\\xe9 \\U0001f350')")
    done = command("models", "--plugin", tmp_path / "plugin.py", PYTHONIOENCODING="cp1252")
    assert done.stdout.startswith("café 🍐\n")
