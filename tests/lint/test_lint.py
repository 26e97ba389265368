"""Checks on the text of the project."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, SOURCE, run

pytestmark = pytest.mark.time_limit(900)
needs_clang_14 = pytest.mark.skipif(
    os.environ.get("PLATTERFS_STRICT") == "", reason="the verdicts of clang's tools count only on Debian 12"
)

FILES = sorted(
    path
    for folder in (".ci", "bench", "src", "tests", "tools")
    for path in (SOURCE / folder).rglob("*")
    if path.is_file()
)
C_FILES = [path for path in FILES if path.suffix in (".c", ".h")]
# A library's header, and the one folder of src/ that may include it.
CONFINED = {"fuse": "fuse", "linux/fuse": "fuse", "jansson": "ctl"}


def scripts(suffixes, interpreter):
    def matches(path):
        with open(path, "rb") as file:
            return path.suffix in suffixes or re.match(rb"#!.*\b(%s)\b" % interpreter, file.readline())

    return list(filter(matches, FILES))


def check(*command):
    result = run(*command, cwd=SOURCE, check=False, seconds=600)
    if result.returncode:
        pytest.fail(result.stdout + result.stderr, pytrace=False)


@needs_clang_14
def test_clang_format():
    check("clang-format", "--dry-run", "--Werror", *C_FILES)


@needs_clang_14
def test_clang_tidy():
    """A file that this build leaves out, such as a fuzzer, gets the flags of a neighbour."""

    def findings(path):
        result = run("clang-tidy", "--quiet", "-p", BUILD, path, check=False, seconds=600)
        return result.stdout + result.stderr if result.returncode else ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = "".join(pool.map(findings, (path for path in C_FILES if path.suffix == ".c")))
    if found:
        pytest.fail(found, pytrace=False)


def test_shellcheck():
    check("shellcheck", *scripts((".sh", ".bash"), b"sh|bash"))


@pytest.mark.parametrize("job", ["check", "format --diff"])
def test_ruff(job):
    check("ruff", *job.split(), "--no-cache", *scripts((".py",), b"python3"))


def test_mypy():
    sources = [path for path in scripts((".py",), b"python3") if not path.is_relative_to(SOURCE / "tests")]
    check("mypy", "--scripts-are-modules", f"--cache-dir={BUILD}/mypy", *sources)


def misplaced_includes(path, text, order):
    folder = path.parts[0]
    allowed = order[: order.index(folder) + 1]
    for opening, header in re.findall(r'^\s*#\s*include\s*(["<])(.*)[">]', text, re.M):
        first = header.split("/")[0]
        ours = first in order or first == ".." or (opening == '"' and "/" in header)
        if ours and first not in allowed:
            yield f"src/{path} includes {header}, which is not in a folder before {folder}/"
        for prefix, owner in CONFINED.items():
            if opening == "<" and header.startswith(prefix) and folder != owner:
                yield f"src/{path} includes {header}, which only {owner}/ may use"


def test_a_folder_includes_only_earlier_ones():
    listed = re.search(r"foreach folder : \[(.*?)\]", (SOURCE / "src/meson.build").read_text(), re.S)[1]
    order = [*re.findall(r"'(\w+)'", listed), "fuse"]
    paths = [path for path in C_FILES if path.is_relative_to(SOURCE / "src")]
    assert paths
    found = [line for p in paths for line in misplaced_includes(p.relative_to(SOURCE / "src"), p.read_text(), order)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("header", ['"fs/fs.h"', '"../fs/fs.h"', "<fs/fs.h>", "<jansson.h>", "<fuse_lowlevel.h>"])
def test_a_misplaced_include_is_found(header):
    assert list(misplaced_includes(Path("disk/file.c"), f"#include {header}\n", ["base", "disk", "fs", "ctl"]))
