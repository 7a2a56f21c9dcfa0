from pathlib import Path

import pytest

from captionzoo.errors import UserError
from captionzoo.posts.journal import Journal


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_names_the_batchs_output(tmp_path):
    journal = Journal(tmp_path / "posts.csv", "job", overwrite=False)
    journal.path = Path("/dev/full")
    with pytest.raises(UserError, match=r"posts\.csv"):
        journal.add("row", "post")
