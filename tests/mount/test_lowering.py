"""platterfs layout on whole trees: what lowering the copies reaches, and what --recursive costs."""

import os
import shutil
import subprocess

from harness import MIB, USER, run, run_json

SMALL = 128 * MIB


def lower(path, *words):
    """The directories that the command names."""
    said = run("platterfs", "layout", path, *words).stdout
    return {line.strip() for line in said.splitlines() if line.startswith("  ")}


def numbers(volume):
    run("platterfs", "protect", volume.root)
    return {row["path"]: int(row["copies"]) for row in run_json("platterfs", "layout", "-r", "--json", volume.root)}


def test_lowering_names_exactly_the_directories_that_lose_copies(workshop):
    volume = workshop.volume(size=SMALL, disks=3)
    for name in ["home/photos/2020", "vault/keys", "user/theirs/own", "user/roots"]:
        (volume / name).mkdir(parents=True)
    for name in ["user", "user/theirs", "user/theirs/own"]:
        os.chown(volume / name, USER.pw_uid, USER.pw_gid)
    assert lower(volume / "home/photos", "copies=2") == set()
    assert lower(volume / "vault", "copies=3") == set()
    assert lower(volume.root, "copies=2") == set()
    for words in ["copies=1"], ["-r", "copies=2"], ["-r", "copies=1"]:
        before = numbers(volume)
        named = lower(volume.root, *words)
        after = numbers(volume)
        assert named and named == {path for path in before if after[path] < before[path]} - {str(volume.root)}
        assert (str(volume / "home/photos") in named) == (words == ["-r", "copies=1"])


def test_lowering_names_a_directory_while_the_number_before_is_still_on_its_way(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    (volume / "home/photos").mkdir(parents=True)
    lower(volume.root, "copies=2")
    assert str(volume / "home/photos") in lower(volume.root, "copies=1")


def test_a_given_number_stays_until_a_recursive_change_or_its_removal_undoes_it(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    names = ["inherited", "same", "changed", "removed"]
    for name, copies in zip(names, [None, 2, 1, 1], strict=True):
        (volume / name).mkdir()
        if copies:
            lower(volume / name, f"copies={copies}")

    def after(*words):
        lower(volume.root, *words)
        found = numbers(volume)
        return [found[str(volume / name)] for name in names]

    os.removexattr(volume / "removed", "user.platterfs.copies")
    assert after("copies=2") == [2, 2, 1, 2]
    assert after("-r", "copies=2") == [2, 2, 2, 2]
    assert after("copies=1") == [1, 2, 1, 1]


def test_a_recursive_change_takes_a_few_flushes_and_is_durable(workshop):
    volume = workshop.volume(size=SMALL, disks=2, options="commit=3600")
    for number in range(300):
        (volume / str(number // 30)).mkdir(exist_ok=True)
        (volume / f"{number // 30}/{number}").write_bytes(b"x" * 5000)
    volume.remount()

    def flushes():
        return run_json("platterfs", "stat", "--json", volume.root)["devices"][0]["flushes"]

    for setting in "copies=2", "copies=1":
        before = flushes()
        run("platterfs", "layout", "-r", volume.root, setting)
        run("platterfs", "protect", volume.root)
        assert 0 < flushes() - before <= 20, setting
    before = flushes()
    run("platterfs", "layout", "-r", *volume.root.iterdir(), volume.root, "readahead=1M")
    assert flushes() - before == 1
    volume.kill()
    volume.mount()
    assert {row["readahead"] for row in run_json("platterfs", "layout", "-r", "--json", volume.root)} == {"1M"}


def test_a_recursive_walk_passes_over_what_vanishes(volume):
    for number in range(1000):
        (volume / f"tree/{number}").mkdir(parents=True)
        (volume / f"tree/{number}.txt").touch()
    words = ["platterfs", "layout", "-r", volume / "tree"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as command:
        # It has listed the directory by now, and cannot get far before the pipe is full.
        assert command.stdout.read(1)
        shutil.rmtree(volume / "tree")
        shown, complaints = command.communicate()
    assert (command.returncode, complaints) == (0, b"")
    assert 0 < shown.count(b"copies=") < 2000
