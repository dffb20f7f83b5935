import polib
import pytest

from tests.servers import ROOT


@pytest.mark.parametrize("app", ["loanlocks", "reviewlocks", "locksite"])
def test_the_chinese_catalogue_is_complete_and_compiled(app):
    path = ROOT / app / "locale/zh_Hans/LC_MESSAGES/django"
    source, compiled = polib.pofile(f"{path}.po"), polib.mofile(f"{path}.mo")
    assert source.percent_translated() == 100

    def texts(catalogue):
        return {entry.msgid: entry.msgstr or entry.msgstr_plural[0] for entry in catalogue}

    assert texts(source) == texts(compiled)
