"""Run the ```bash and ```python blocks of the manual, a page at a time, in an empty folder.

A block in any language whose first line is a comment that names a file, as in `# my/experiment/a.yaml`, is written
there. Commands that cannot run in a test belong in ```sh blocks.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, irlx_command

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SLOW = (
    "eliciting.md",
    "for_economics.md",
    "for_psychology.md",
    "for_rl.md",
    "learners.md",
    "models.md",
    "types.md",
)
PROSE = (
    "findings.md",
    "fitting.md",
    "model_files.md",
    "performance.md",
    "web.md",
)  # the pages with nothing to run
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# (\w[\w/.-]*\.\w+)\n")
COMMAND = re.compile(r"[^\n]*<<-? ?['\"]?(\w+)[^\n]*\n.*?\n\1$|[^\n]+", re.MULTILINE | re.DOTALL)
NEEDS_A_CHECKOUT = re.compile(
    r"(\S*/)?(make|pip|git|source|\.|pytest|python3? -m (venv|pip|scripts\S*))( |$)"
)
SMALL = ["seeds=2"]


def run_command(command, monkeypatch):
    if "\n" not in command:
        words = shlex.split(command, comments=True)
        if words[0] == "cd" and len(words) == 2:
            return monkeypatch.chdir(words[1])
        if Path(words[0]).name == "irlx" and not re.search(r"[|&;<>$*]", " ".join(words)):
            if words[1] == "run":  # a key cannot be given twice
                words = [*(word for word in words if not word.startswith("seeds=")), *SMALL]
            return irlx_command("", *words[1:])
    python = f"PYTHONPATH={shlex.quote(str(ROOT))} {shlex.quote(sys.executable)}"
    prelude = f"""set -eo pipefail
        python() {{ {python} "$@"; }}
        irlx() {{ if [ "$1" = run ]; then set -- "${{@/#seeds=*/{SMALL[0]}}}" {SMALL[0]}; fi; python -m irlx "$@"; }}
    """
    subprocess.run(["bash", "-c", prelude + command], check=True)


def steps(text):
    """A page's files, Python blocks and commands in order, each as (kind, content)."""
    for indent, language, block in BLOCK.findall(text):
        block = re.sub(f"(?m)^{indent}", "", block)
        if FILE_NAME.match(block):
            yield "file", block
        if language == "python":
            yield "python", block
        elif language == "bash":
            for found in COMMAND.finditer(block.replace("\\\n", "")):
                command = found[0].strip()
                if command and not command.startswith("#") and not NEEDS_A_CHECKOUT.match(command):
                    yield "command", command


def has_examples(text):
    return any(kind != "file" for kind, _ in steps(text))


def run_page(text, monkeypatch):
    names = {"__name__": "__main__"}
    for kind, content in steps(text):
        if kind == "file":
            file = Path(FILE_NAME.match(content)[1])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(content, encoding="utf-8")
        elif kind == "python":
            exec(content, names)
        else:
            run_command(content, monkeypatch)


@pytest.mark.parametrize(
    "page",
    [pytest.param(x, marks=[pytest.mark.full] * (x.name in SLOW)) for x in PAGES if x.name not in PROSE],
    ids=lambda page: page.name,
)
def test_the_pages_commands_run(page, monkeypatch, workers, quick_fits):
    text = page.read_text(encoding="utf-8")
    assert has_examples(text), "Nothing on this page can run. If that is meant, add it to PROSE."
    run_page(text, monkeypatch)


@pytest.mark.parametrize("name", PROSE)
def test_no_example_goes_unrun_on_a_page_of_prose(name):
    assert not has_examples((ROOT / "docs" / name).read_text(encoding="utf-8"))


def test_blocks_that_are_passed_over_are_no_examples():
    assert not has_examples("```sh\nirlx run\n```\n```bash\n# note\nmake test\n```\n```yaml\n# a.yaml\n```\n")


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("bash\nirlx run sedes=3", AssertionError),
        ("bash\nfalse | true", subprocess.CalledProcessError),
        ("python\nimport irlx\nirlx.missing", AttributeError),
    ],
)
def test_a_broken_example_fails(block, error, monkeypatch):
    with pytest.raises(error):
        run_page(f"```{block}\n```\n", monkeypatch)


def test_examples_can_write_files(monkeypatch):
    shell = "mkdir b  # comment\ncd b\ncat > b.txt <<'END'\none\n\ntwo\nEND\nmake nothing\ncat b.txt \\\n  > c.txt\n"
    run_page(f"```yaml\n# a/a.yaml\nx: 1\n```\n\n```bash\n{shell}```\n\n```sh\nfalse\n```\n", monkeypatch)
    assert Path("c.txt").read_text() == "one\n\ntwo\n"
    assert Path("../a/a.yaml").read_text().endswith("x: 1\n")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", file.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], (
                anchor
            )
