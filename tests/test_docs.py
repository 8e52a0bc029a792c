"""Run the Python in the README and the docs, and follow their links."""

import doctest
import re
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
CODE = re.compile(r"```.*?```|`[^`]*`", re.DOTALL)


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    runner = doctest.DocTestRunner(None, False, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for block in BLOCK.finditer(PAGES[page]):
        code, line = textwrap.dedent(block[1]), PAGES[page].count("\n", 0, block.start(1))
        if code.lstrip().startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, {}, page, page, line)
            test.globs = namespace
            assert not runner.run(test, clear_globs=False).failed, f"{page}:{line}"
        else:
            exec(compile("\n" * line + code, str(ROOT / page), "exec"), namespace)


def test_every_link_leads_to_a_file():
    broken = [
        (page, link)
        for page, text in PAGES.items()
        for link in re.findall(r"\]\((?!\w+:)([^)#\s]+)", CODE.sub("", text))
        if not (ROOT / page).parent.joinpath(link).exists()
    ]
    assert not broken
