"""The stages of tests/run. Each prints what it finds and adds to one count."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from xml.etree import ElementTree

SOURCE = Path(__file__).resolve().parent.parent
BUILDS = SOURCE / "build-test"
CI = os.environ.get("CI") == "true"
# What a compiler or clang's tools complain of changes with their version, so only Debian 12's verdict counts.
STRICT = CI or platform.freedesktop_os_release().get("VERSION_CODENAME") == "bookworm"

SANITIZED = ["-Db_lundef=false", "-Doptimization=1", "-Ddebug=false"]
LINES = "-gline-tables-only"  # enough for a report, and quicker to build
ADDRESS = [*SANITIZED, "-Db_sanitize=address,undefined"]
# name: compiler, meson's options
BUILD_KINDS = {
    "plain": ("cc", [f"-Dwerror={str(STRICT).lower()}", "-Ddebug=false", "-Dc_args=-g1"]),
    "address": ("clang", [*ADDRESS, f"-Dc_args={LINES} -fno-sanitize-recover=all"]),
    "fuzz": ("clang", [*ADDRESS, f"-Dc_args={LINES} -fno-sanitize-recover=all -fsanitize=fuzzer-no-link"]),
    "thread": ("clang", [*SANITIZED, "-Db_sanitize=thread", f"-Dc_args={LINES}"]),
}


class BuildError(Exception):
    pass


def call(*command, env=None):
    sys.stdout.flush()
    return subprocess.call([str(word) for word in command], cwd=SOURCE, env=os.environ | (env or {}))


def verdict(passed):
    return Counter(passed=1) if passed else Counter(failed=1)


@cache
def build(kind, *targets):
    compiler, options = BUILD_KINDS[kind]
    folder = BUILDS / kind
    steps = [] if (folder / "build.ninja").exists() else [["meson", "setup", folder, *options]]
    for step in [*steps, ["ninja", "-C", folder, *targets]]:
        result = subprocess.run(
            step, cwd=SOURCE, env=os.environ | {"CC": compiler}, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        if result.returncode:
            lines = result.stdout.decode(errors="replace").splitlines()
            raise BuildError("\n".join(line for line in lines if not re.match(r"\[\d+/\d+\]", line)))
    return folder


def meson_test(folder, *selection, env=None):
    """Counts the cases that Check ran; any other test of meson's counts as one."""
    log = folder / "meson-logs/testlog.json"
    log.unlink(missing_ok=True)
    code = call("meson", "test", "-C", folder, "--no-rebuild", "--print-errorlogs", *selection, env=env)
    counts = Counter()
    for test in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        totals = re.search(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)", test.get("stdout", ""))
        cases, failures, errors = map(int, totals.groups()) if totals else (1, 0, 0)
        failed = max(failures + errors, test["result"] != "OK")
        counts += Counter(passed=cases - failed, failed=failed)
    return with_exit_code(counts, code)


def with_exit_code(counts, code):
    """A runner that fails, or runs nothing, without naming a failed test is a failure too."""
    return counts + Counter(failed=1) if not counts["failed"] and (code or not counts) else counts


def call_on_build(folder, *command, as_root=True):
    settings = [f"PLATTERFS_BUILD={folder}", f"PATH={os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE=1"]
    settings.append(f"PLATTERFS_STRICT={'true' if STRICT else ''}")
    return call(*(["sudo"] if as_root and os.geteuid() else []), "env", *settings, *command)


def build_sanitized_programs():
    tools = [f"tools/{name}" for name in ("platterfs", "fsck.platterfs", "mkfs.platterfs", "mount.platterfs")]
    return build("address", *tools, "bench/hddsim", "tests/syslog_to_file.so")


def pytest(name, *, as_root=True):
    report = BUILDS / f"{name}.xml"
    report.unlink(missing_ok=True)
    flags = ["-q", "--tb=short", "--durations=5", "--durations-min=5", f"--junitxml={report}"]
    code = call_on_build(build("plain"), "pytest", *flags, f"tests/{name}", as_root=as_root)
    counts = Counter()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else []:
        marks = {child.tag for child in case}
        counts["failed" if marks & {"failure", "error"} else "skipped" if "skipped" in marks else "passed"] += 1
    return with_exit_code(counts, code)


def lint():
    """clang-format, clang-tidy, shellcheck, ruff, mypy and the order of src/"""
    return pytest("lint", as_root=False)


def unit():
    """unit tests, and power cuts on the simulated disk"""
    return meson_test(build("plain"), "--suite=unit")


def address():
    """the same under AddressSanitizer and UndefinedBehaviorSanitizer, with a quarter of the seeds and rows"""
    return meson_test(build("address", "tests/unit/unit"), "--suite=unit", env={"PLATTERFS_TEST_SCALE": "0.25"})


def thread():
    """loads on real threads under ThreadSanitizer"""
    program = build("thread", "tests/unit/threads") / "tests/unit/threads"
    # The suite's other cases run in the simulation, on one thread.
    cases = ["racing_threads_leave_a_sound_volume", "racing_threads_and_administrators_leave_a_sound_pool"]
    codes = [call(program, env={"TSAN_OPTIONS": "halt_on_error=1", "CK_RUN_CASE": case}) for case in cases]
    return sum((verdict(code == 0) for code in codes), Counter())


def fuzz():
    """a few seconds of libFuzzer on each decoder"""
    folder = build("fuzz", "fuzzers")
    targets = [path.name.removeprefix("fuzz-") for path in sorted(folder.glob("tests/fuzz/fuzz-*")) if path.is_file()]
    counts = sum((verdict(call("tests/fuzz/run", folder, 3, target) == 0) for target in targets), Counter())
    return with_exit_code(counts, 0)


def mount():
    """the programs, on real mounts"""
    return pytest("mount")


def suites():
    """pjdfstest, fsx, stress-ng and a few seconds of tests/soak"""
    return pytest("suites")


def chaos():
    """a minute of tests/soak chaos, on programs built with AddressSanitizer and UndefinedBehaviorSanitizer"""
    return verdict(call_on_build(build_sanitized_programs(), "tests/soak", "chaos", "--seconds=60") == 0)


def package():
    """meson install, and the Debian package from building it to removing it"""
    return pytest("package")


def bench():
    """every experiment of platterfs-bench, with TenSEAL and uproot; only when named"""
    return pytest("bench")


def boot():
    """four boots of an emulated Debian 12 with the package; only when named"""
    return pytest("boot") if call("tools/install-dependencies", "--boot") == 0 else verdict(False)


DEFAULT_STAGES = [lint, unit, address, thread, fuzz, mount, suites, chaos, package]
# These only compute, and no clock decides their verdict. They get the processor time that the others leave.
BACKGROUND = {"lint", "unit", "address", "thread", "fuzz"}
STAGES = {stage.__name__: stage for stage in [*DEFAULT_STAGES, bench, boot]}


def summary(counts):
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def run_stage(name):
    print(f"\n=== {name}: {STAGES[name].__doc__}", flush=True)
    try:
        counts = STAGES[name]()
    except BuildError as error:
        print(f"{error}\nThe build failed.")
        return verdict(False)
    if CI and counts["skipped"]:
        print("In CI a skipped test counts as failed.")
        counts["failed"] += counts.pop("skipped")
    return counts


def run_stages(names):
    """Each stage's seconds and counts."""
    results = {}
    for name in names:
        start = time.monotonic()
        counts = run_stage(name)
        results[name] = time.monotonic() - start, counts
    return results


def run_in_background(names, log):
    os.nice(10)
    with open(log, "ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    results = run_stages(names)
    sys.stdout.flush()
    return results


def run_side_by_side(names):
    behind = [name for name in names if name in BACKGROUND]
    if len(behind) in (0, len(names)):
        return run_stages(names)
    # Both sides use these build folders, and two runs of ninja must not meet in one.
    with suppress(BuildError):  # the stages that need a build report it
        build("plain")
        if "chaos" in names:
            build_sanitized_programs()
    with tempfile.NamedTemporaryFile() as log, ProcessPoolExecutor(1, get_context("fork")) as pool:
        background = pool.submit(run_in_background, behind, log.name)
        results = run_stages([name for name in names if name not in BACKGROUND]) | background.result()
        print(log.read().decode(errors="replace"), end="")
    return results


def main():
    parser = argparse.ArgumentParser(
        prog="tests/run",
        description="Installs what the tests need, builds in build-test/, and runs them. Mounting goes through sudo.",
        epilog="stages:\n" + "\n".join(f"  {name:9}{stage.__doc__}" for name, stage in STAGES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("stages", nargs="*", metavar="STAGE", help="default: all but bench and boot")
    names = parser.parse_args().stages or [stage.__name__ for stage in DEFAULT_STAGES]
    for name in set(names) - set(STAGES):
        parser.error(f"no stage '{name}'; choose from {', '.join(STAGES)}")
    results = run_side_by_side(list(dict.fromkeys(names)))
    total = sum((counts for _, counts in results.values()), Counter())
    lines = [f"{name:9}{seconds:5.0f} s   {summary(counts)}" for name, (seconds, counts) in results.items()]
    print("", *lines, "", summary(total), sep="\n")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
