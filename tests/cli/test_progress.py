import logging

from captionzoo import progress
from captionzoo.progress import ProgressBar


def test_without_a_terminal_only_long_work_logs_where_it_stands(caplog, capsys, monkeypatch):
    monkeypatch.setattr(logging.getLogger("captionzoo"), "propagate", True)
    caplog.set_level("INFO", "captionzoo")
    assert list(ProgressBar("abc", "Letters")) == list("abc")
    assert not caplog.messages

    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    list(ProgressBar("ab", "Letters"))
    list(ProgressBar(iter("a"), "Rows"))
    assert caplog.messages == ["Letters: 1 of 2, 00:00 left.", "Letters: 2 of 2, 00:00 left.", "Rows: 1 so far."]
    assert capsys.readouterr().out == ""
