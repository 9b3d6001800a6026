"""The README and docs/: their examples run, and what they link to or name exists.

The fenced blocks of a page are taken in order, in a folder that manual/given.py furnishes:

    sh       Must succeed. Lines that set up the checkout (SETUP) are left out.
    console  The lines that start with `$ ` must print the others, where `...` stands for anything.
    python   Runs here, on our device.
    c        A fragment, compiled and run with manual/given.h. Functions come first.
    text     Only shown.

On the line before a block, `<!-- file: NAME -->` makes it a file, or compares it with the
checkout's; and `<!-- not run: REASON -->` leaves it to the checks of names.
"""

import functools
import os
import re
import sys
from pathlib import Path

import pytest

from command import BUILD, ROOT, shell, succeed
from manual import given

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(?:<!-- (file|not run): ([^\n]+) -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)
SETUP = re.compile(r"^(sudo |make\b|pip |git ).*", re.M)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def run_console(block):
    commands = "\n".join(re.findall(r"^\$ (.*)", block, re.M))
    expected = re.sub(r"^\$ .*\n", "", block, flags=re.M)
    printed = shell(f"{{ {commands}\n}} 2>&1 || true")
    assert re.fullmatch(".*".join(map(re.escape, expected.split("..."))), printed, re.S), printed


def c_function(name, fragment):
    """A fragment that leaves the builder open has the last value that it declares compiled."""
    functions, steps = re.fullmatch(r"(static .*\n}\n|)(.*)", fragment, re.S).groups()
    values = re.findall(r"sy_value(s| \*) ?(\w+) =", steps)
    if values and "sy_builder_finish" not in steps:
        kind, last = values[-1]
        steps += f"finish(sy_item({last}, 0));" if kind == "s" else f"finish({last});"
    return f"{functions}void {name}(void) {{\nprepare();\n{steps}\ncheck(status);\n}}\n"


def run_c(fragments):
    functions = {f"example{i}": fragment for i, fragment in enumerate(fragments)}
    Path("fragments.c").write_text(
        f'#include "{ROOT}/tests/manual/given.h"\n'
        + "".join(c_function(*each) for each in functions.items())
        + f"int main(void) {{ {'(); '.join(functions)}(); }}\n"
    )
    shell(f"cc -Werror -Iinclude fragments.c -Lbuild -Wl,-rpath,{BUILD} -lsystolic && ./a.out")


def place_file(name, block):
    if "/" in name:
        assert block == (ROOT / name).read_text()
    else:
        Path(name).write_text(block)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{BUILD}:{Path(sys.executable).parent}", prepend=os.pathsep)
    given.furnish(tmp_path)


@each_page
def test_examples_run(page, checkout, device, devices):
    fragments, names = [], given.names(devices)
    actions = {
        "sh": lambda block: shell(SETUP.sub("", block)),
        "console": run_console,
        "python": lambda block: exec(block, names),
        "c": fragments.append,
        "text": lambda block: None,
    }
    for mark, note, language, block in BLOCK.findall(page.read_text()):
        if mark == "file":
            place_file(note, block)
        elif not mark:
            assert language in actions, f"this block needs a language or a mark:\n{block}"
            actions[language](block)
    if fragments:
        run_c(fragments)
    prose = BLOCK.sub("", page.read_text())
    assert not re.findall(r"^    (?:build/)?systolic .*", prose, re.M), "only fenced blocks are run"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def links(page):
    """The file and the anchor of each link within the checkout."""
    prose = re.sub("`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / path).resolve() if path else page, anchor


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists() and (not anchor or anchor in anchors(target)), (target, anchor)


def test_the_readme_links_to_every_page():
    assert {target for target, _ in links(ROOT / "README.md")} >= set(ROOT.glob("docs/*.md"))


def text_of(*patterns):
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


@functools.cache
def helps():
    commands = re.findall(r"^  ([a-z]+) ", succeed("--help"), re.M)
    return {command: succeed(command, "--help") for command in commands}


def options(command):
    return re.findall(r"^  (-\S+)", helps()[command], re.M)


@each_page
def test_names_exist(page):
    text = page.read_text()
    declared = set(re.findall(r"\w+", text_of("include/*.h")))
    assert not set(re.findall(r"\b(?:sy|SY)_\w*[^\W_]\b", text)) - declared
    paths = re.findall(r"(?<![\w/.])(?:bench|examples|include|src|tests|tools)/[\w/.*-]*\w", text)
    literal = [path for path in paths if not re.search("[*A-Z]", path)]
    assert not [path for path in literal if not (ROOT / path).exists()]
    sources = re.findall(r"`((?:\w+/[\w*]+|[\w*]+(?=\.c`))\.(?:c|h|def))`", text)
    files = [
        file
        for name in ("examples", "include", "src", "tests")
        for file in (ROOT / name).rglob("*.*")
    ]
    assert not [name for name in sources if not any(file.match(name) for file in files)]
    targets = re.findall(r"^([\w-]+):", text_of("Makefile"), re.M)
    assert set(re.findall(r"(?:^|`|&& )make ([a-z][\w-]*)", text, re.M)) <= set(targets)
    for command, words in re.findall(rf"\bsystolic ({'|'.join(helps())})\b([^`\n]*)", text):
        used = re.findall(r" (--?\w[\w-]*)", words.partition(" -- ")[0])
        assert set(used) <= {"--help", *options(command)}


def test_the_table_of_options_agrees_with_the_help():
    rows = re.findall(r"^\| (`-.*?) \| (.*?) \|", text_of("docs/command.md"), re.M)
    listed = {
        (command, option)
        for names, commands in rows
        for option in re.findall(r"`(-[\w-]+)", names)
        for command in commands.split(", ")
    }
    assert listed == {(command, option) for command in helps() for option in options(command)}


def test_the_table_of_variables_is_complete():
    table = text_of("docs/command.md").partition("## Environment")[2]
    read = re.findall(r'"((?:SYSTOLIC|TPU)_[A-Z_]+)"', text_of("src/**/*.c", "python/**/*.py"))
    assert read and not [name for name in read if f"`{name}`" not in table]


def test_the_examples_in_the_help_run(checkout):
    for text in helps().values():
        shell(re.search(r"^Example: (.*)", text, re.M)[1])
