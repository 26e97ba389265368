"""platterfs usage, the share with one copy in status, and the words that layout takes."""

import os

import pytest

from harness import KIB, MIB, USER, run, run_json

COPIES = ["unreadable_bytes", "one_copy_bytes", "two_copies_bytes", "three_copies_bytes"]
ODD = os.fsdecode(b"odd\n\xff")


def usage(*words, **settings):
    return run_json("platterfs", "usage", "--json", *words, **settings)


def listed(*words, **settings):
    return set(run("platterfs", "usage", "--list", "-0", *words, **settings).stdout.split("\0")) - {""}


def by_copies(row):
    return [row[name] // KIB for name in COPIES]


@pytest.fixture
def pool(workshop):
    volume = workshop.volume(size=256 * MIB, disks=3, mkfs=["--copies", 3])
    for folder, settings in [("one", ["copies=1", f"device={volume.disks[2]}"]), ("two", ["copies=2"]), ("three", [])]:
        (volume / folder).mkdir()
        run("platterfs", "layout", *settings, volume / folder)
        (volume / folder / "below").mkdir()
    for name, size in [("one/below/a", 400), (f"one/{ODD}", 8), ("two/b", 200), ("three/below/c", 100), ("top", 4)]:
        (volume / name).write_bytes(bytes(size * KIB))
    os.truncate(volume / "two/b", 100 * MIB)
    os.link(volume / "one/below/a", volume / "one/again")
    os.symlink(volume / "three", volume / "two/link")
    volume.remount()
    return volume


def test_usage_by_folder_and_disk_with_a_disk_and_without(pool):
    report = usage(pool.root)
    assert [(row["path"], row["files"], by_copies(row)) for row in report["folders"]] == [
        ("one", 2, [0, 408, 0, 0]),
        ("two", 1, [0, 0, 200, 0]),
        ("three", 1, [0, 0, 0, 100]),
        (".", 1, [0, 0, 0, 4]),
    ]
    assert report["total"]["stored_bytes"] == (408 + 2 * 200 + 3 * 104) * KIB
    used = [device["used"] for device in run_json("platterfs", "device", "list", "--json", pool.root)["devices"]]
    assert [device["bytes"] for device in report["devices"]] == used
    assert [(d["only_here_files"], d["only_here_bytes"]) for d in report["devices"]] == [(0, 0), (0, 0), (2, 408 * KIB)]
    assert by_copies(usage(pool / "two/b")["total"]) == [0, 0, 200, 0]
    assert " --------------------  one/\n" in run("platterfs", "usage", pool.root).stdout
    assert "One copy only: 57% of the data" in run("platterfs", "status", pool.root).stdout

    at_risk = {str(pool / name) for name in ("one/below/a", "one/again", f"one/{ODD}")}
    assert listed("--device", pool.disks[2], "--one-copy", pool.root) == at_risk
    assert not at_risk & listed("--device", 0, pool.root)
    assert str(pool / "top") in listed("--device", 0, pool.root)

    pool.unmount()
    gone = pool.disks.pop()
    with gone.hidden():
        pool.mount("degraded,ro")
        report = usage("--device", gone, pool.root)
        assert report["total"]["unreadable_bytes"] == report["devices"][2]["only_here_bytes"] == 408 * KIB
        assert report["total"]["three_copies_bytes"] == 0
        status = run_json("platterfs", "status", "--json", pool.root, check=False)
        assert status["unavailable_bytes"] == 408 * KIB
        assert status["copies"]["one_copy_bytes"] == usage(pool.root)["total"]["one_copy_bytes"]
        pool.unmount()
    pool.disks.append(gone)


def test_a_user_sees_what_they_may_read(volume):
    for folder, mode in [("open", 0o755), ("closed", 0o700), ("names", 0o744), ("group", 0o750)]:
        (volume / folder).mkdir(mode)
        (volume / folder / "file").write_bytes(bytes(4 * KIB))
    for name, mode in [("private", 0o600), ("shared", 0o640), ("denied", 0o644), ("own", 0)]:
        (volume / "open" / name).write_bytes(bytes(4 * KIB))
        (volume / "open" / name).chmod(mode)
    os.chown(volume / "group", 0, USER.pw_gid)
    os.chown(volume / "open/shared", 0, USER.pw_gid)
    os.chown(volume / "open/own", USER.pw_uid, 0)
    run("setfacl", "-m", f"u:{USER.pw_uid}:-", volume / "open/denied")
    visible = {"./open/file", "./open/shared", "./open/own", "./group/file"}
    assert listed(user=True, cwd=volume.root) == visible
    report = usage(volume.root, user=True)
    assert (report["total"]["files"], report["left_out"]) == (4, 4)
    assert report["total"]["data_bytes"] + report["total"]["pending_bytes"] == 16 * KIB
    assert usage(volume.root)["total"]["files"] == 8


def test_a_large_directory_is_counted_whole(volume):
    for number in range(1100):
        (volume / str(number)).mkdir() if number % 20 == 0 else (volume / str(number)).touch()
    report = usage(volume.root)
    assert (report["total"]["files"], len(report["folders"])) == (1045, 56)
    assert "(36 more)" in run("platterfs", "usage", volume.root).stdout


def test_layout_takes_settings_anywhere_and_a_device_by_its_path(workshop):
    volume = workshop.volume(size=256 * MIB, disks=2)
    for name in ("a", "b", "zone=outer", "x=1"):
        (volume / name).touch()

    def layout(*words, **settings):
        return run("platterfs", "layout", *words, cwd=volume.root, **settings)

    layout("zone=inner", "a", f"Device={volume.disks[1]}", "b", "x=1", "./zone=outer")
    for name in ("a", "b", "x=1", "zone=outer"):
        assert {"zone=inner", "device=1"} <= set(layout(name).stdout.split())
    assert "is not a device of this volume" in layout("device=/dev/null", "a", check=False).stderr
    assert "needs a PATH" in layout("zone=inner", check=False).stderr
    assert "did you mean" in layout("zome=inner", "a", check=False).stderr
    assert "No such file" in layout("zone=inner", "missing", check=False).stderr
