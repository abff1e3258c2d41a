import pytest

from physiostat import errors


def test_a_missing_extra_gives_a_command_that_needs_no_checkout(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r'physiostat\[cluster\].*pip install "distributed\S*$'):
        errors.require_extra("cluster")
