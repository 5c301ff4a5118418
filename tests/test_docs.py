"""The Python samples of each page run, in order, as one script, and what the pages point at exists."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE_FOLDERS = {  # where else paths may start
    "compile.md": ["tinygrad_np/compiler"],
    "native.md": ["tinygrad_np/compiler/hot"],
    "benchmarks.md": ["benchmarks"],
}
USERS_FILES = {"script.py", "train.py"}


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.extras
@pytest.mark.parametrize("page", [page for page in PAGES if samples(page)], ids=lambda page: page.name)
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (tmp_path / "page.py").write_text("\n".join(samples(page)), encoding="utf-8")
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page))):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_source_paths_exist(page):
    folders = [ROOT, ROOT / "tinygrad_np", *(ROOT / each for each in PAGE_FOLDERS.get(page.name, ()))]
    code = " ".join(re.findall(r"`([^`]*)`", prose(page))).split()
    paths = {word for word in code if re.fullmatch(r"\w[\w/]*(\.py|/)", word)} - USERS_FILES
    assert [path for path in sorted(paths) if not any((folder / path).exists() for folder in folders)] == []
