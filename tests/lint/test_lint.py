"""Checks on the text and the structure of the project."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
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
# The folders of src/ but fuse/, in their order. Their files call each other one way only.
FOLDERS = re.findall(
    r"'(\w+)'", re.search(r"foreach folder : \[(.*?)\]", (SOURCE / "src/meson.build").read_text(), re.S)[1]
)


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
    order = [*FOLDERS, "fuse"]
    paths = [path for path in C_FILES if path.is_relative_to(SOURCE / "src")]
    assert paths
    found = [line for p in paths for line in misplaced_includes(p.relative_to(SOURCE / "src"), p.read_text(), order)]
    assert not found, "\n".join(found)


@pytest.mark.parametrize("header", ['"fs/fs.h"', '"../fs/fs.h"', "<fs/fs.h>", "<jansson.h>", "<fuse_lowlevel.h>"])
def test_a_misplaced_include_is_found(header):
    assert list(misplaced_includes(Path("disk/file.c"), f"#include {header}\n", ["base", "disk", "fs", "ctl"]))


def object_files(build, root, folders):
    """Each source's object file. The compiler's commands name them, because a build keeps those of deleted sources."""
    commands = json.loads((build / "compile_commands.json").read_text())
    compiled = {(build / command["file"]).resolve(): build / command["output"] for command in commands}
    objects = {}
    for folder in folders:
        found = {source: made for source, made in compiled.items() if source.is_relative_to(root.resolve() / folder)}
        assert found, f"{build} has no object files for {folder}/"
        objects |= {str(source.relative_to(root.resolve())): made for source, made in found.items()}
    return objects


def circle_of_calls(objects):
    """The steps of one circle, or none. Taking a function's address or using a variable counts as a call."""

    def symbols(which):
        listings = {name: run("nm", "--portability", "--extern-only", which, made) for name, made in objects.items()}
        return {name: {line.split()[0] for line in found.stdout.splitlines()} for name, found in listings.items()}

    defined, used = symbols("--defined-only"), symbols("--undefined-only")
    callers = {callee: [caller for caller in objects if used[caller] & defined[callee]] for callee in objects}
    try:
        TopologicalSorter(callers).prepare()
    except CycleError as error:
        return [
            f"{caller} calls {', '.join(sorted(used[caller] & defined[callee]))} in {callee}"
            for caller, callee in pairwise(error.args[1])
        ]
    return []


def test_files_call_each_other_one_way():
    circle = circle_of_calls(object_files(BUILD, SOURCE / "src", FOLDERS))
    assert not circle, "a circle of calls:\n" + "\n".join(circle)


def build_example(root, calls):
    """Compiles FOLDER/NAME.c for each key. It defines the function NAME, which calls the functions listed."""
    commands = []
    for file, callees in calls.items():
        source = root / f"{file}.c"
        source.parent.mkdir(exist_ok=True)
        body = "".join(f"void {callee}(void); {callee}();" for callee in callees)
        source.write_text(f"void {source.stem}(void) {{ {body} }}")
        run("cc", "-c", source, "-o", root / f"{file}.o")
        commands.append({"file": f"{file}.c", "output": f"{file}.o"})
    (root / "compile_commands.json").write_text(json.dumps(commands))


def test_a_circle_of_calls_is_found_and_named(tmp_path):
    build_example(tmp_path, {"low/a": ["b"], "low/b": ["c", "d"], "high/c": ["a"], "high/d": ["elsewhere"]})
    assert sorted(circle_of_calls(object_files(tmp_path, tmp_path, ["low", "high"]))) == [
        "high/c.c calls a in low/a.c",
        "low/a.c calls b in low/b.c",
        "low/b.c calls c in high/c.c",
    ]


def test_two_ways_to_one_file_are_no_circle(tmp_path):
    build_example(tmp_path, {"low/a": ["b", "c"], "low/b": ["c"], "low/c": []})
    assert not circle_of_calls(object_files(tmp_path, tmp_path, ["low"]))


def test_a_folder_without_object_files_is_refused(tmp_path):
    build_example(tmp_path, {"low/a": []})
    with pytest.raises(AssertionError, match="no object files for high/"):
        object_files(tmp_path, tmp_path, ["low", "high"])
    (tmp_path / "low/a.o").unlink()
    with pytest.raises(AssertionError, match=r"low/a\.o"):
        circle_of_calls(object_files(tmp_path, tmp_path, ["low"]))
