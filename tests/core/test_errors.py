import pytest

from rlaif_core.errors import RlaifError, explained


def test_a_failed_write_names_the_file_and_a_remedy(tmp_path):
    with pytest.raises(RlaifError, match=r"absent.*free space and permissions"), explained():
        (tmp_path / "absent" / "file").write_text("")
