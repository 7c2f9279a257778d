import pytest

from singa.engine.errors import UserError, import_extra


def test_an_extra_that_is_there_but_broken_is_told_from_one_that_is_missing(tmp_path, monkeypatch):
    (tmp_path / "broken_extra.py").write_text("import what_it_needs")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=r"needs broken_extra, which failed to load \(No module named 'what_it_needs'"):
        import_extra("broken_extra", "extra", "This")
    with pytest.raises(UserError, match=r"needs absent_extra.part. In singa's"):
        import_extra("absent_extra.part", "extra", "This")
