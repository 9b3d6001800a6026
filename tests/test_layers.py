"""Each folder of src/ includes only from those above it in the table of docs/architecture.md."""

import re

from command import ROOT

SOURCE = ROOT / "src"
TABLE = (ROOT / "docs/architecture.md").read_text().split("## Folders")[1].split("\n## ")[0]
FOLDERS = re.findall(r"^\| `(\w+)` \|", TABLE, re.MULTILINE)
SMALL_RUNTIME = {"base", "routines", "pod", "exec", "model"}
ON_THE_PUBLIC_API = {"tpu_interface", "cli"}


def allowed(folder):
    if folder in ON_THE_PUBLIC_API:
        return {folder}
    above = set(FOLDERS[: FOLDERS.index(folder) + 1])
    return above & SMALL_RUNTIME if folder in {"exec", "model"} else above


def test_the_table_has_every_folder():
    assert sorted(FOLDERS) == sorted(path.name for path in SOURCE.iterdir() if path.is_dir())


def test_includes_point_up_the_table():
    includes = [
        (folder, path, included)
        for folder in FOLDERS
        for path in (SOURCE / folder).rglob("*.*")
        for included in re.findall(r'#include "([^"/]+)/', path.read_text())
    ]
    assert includes
    assert not [
        f"{path.relative_to(ROOT)} includes from {included}"
        for folder, path, included in includes
        if included not in allowed(folder)
    ]
