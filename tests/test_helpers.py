"""The suite cannot go quiet."""

import pytest

from tests import helpers


@pytest.mark.parametrize(("named", "outcome"), [(False, pytest.skip), (True, pytest.fail)])
def test_missing_real_data_skip_only_if_no_folder_is_named(named, outcome, monkeypatch, tmp_path):
    monkeypatch.setattr(helpers, "DATA", tmp_path if named else None)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="IRLX_TEST_DATA") as raised:
        helpers.real_data("rust_bus")
    assert raised.type is outcome.Exception
