"""The API reference says what the code does."""

import runpy
from pathlib import Path

import pytest

MAKER = runpy.run_path(str(Path(__file__).parent.parent / "docs" / "make_reference.py"))


@pytest.mark.extras
def test_the_page_is_current():
    assert MAKER["PAGE"].read_text(encoding="utf-8") == MAKER["page"](), "run: python docs/make_reference.py"


@pytest.mark.parametrize("name", " ".join(MAKER["LEFT_OUT"].values()).split())
def test_what_it_lists_as_left_out_is_absent(name):
    with pytest.raises(AttributeError):
        MAKER["resolve"](name)
