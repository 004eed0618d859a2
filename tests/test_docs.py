"""The demo and every example in the README and the docs."""

import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

import infogeo as ig

ROOT = Path(__file__).parents[1]


def test_quickstart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "gallery" / "quickstart.py"))
    assert re.search(
        r"naive +-8497.52\s+MaxEnt +1406.30\s+experimental +1794.34", capsys.readouterr().out
    )
    assert (tmp_path / "build" / "geodesics.png").stat().st_size > 10_000


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page.relative_to(ROOT) for page in PAGES if b"```python" in page.read_bytes()], ids=str
)
def test_examples_print_what_their_comments_say(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)
    code = "\n".join(b for b in blocks if "geomstats" not in b or find_spec("geomstats"))
    exec(code, {})
    promised = re.findall(r"^print\(.*\) +# (.*)$", code, flags=re.MULTILINE)
    printed = capsys.readouterr().out.splitlines()
    assert promised
    for line, start in zip(printed, promised, strict=True):
        assert line.startswith(start.removesuffix("..."))


def test_public_names_have_examples():
    for module in (ig, ig.plot, ig.interop):
        for name in module.__all__:
            assert ">>>" in getattr(module, name).__doc__, name
