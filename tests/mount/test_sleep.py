"""Disks that sleep under a real mount. The emulated disk has a timer, and as a loop device answers no ATA command."""

import os
import time

import pytest
from test_bench import bench

from harness import GIB, MIB, run, run_json, wait_until, write_synced


def devices_of(*paths):
    files = run_json("platterfs", "frag", "--json", "--verbose", *paths)["files"]
    return {piece["device"] for file in files for piece in file["runs"]}


def asleep(volume):
    return [device["asleep"] for device in run_json("platterfs", "status", "--json", volume.root)["devices"]]


def spin_ups(volume):
    return [disk.stats()["spin_ups"] for disk in volume.disks]


def make_album(folder):
    folder.mkdir()
    tracks = [folder / f"{number}.mp3" for number in range(10)]
    for track in tracks:
        track.write_bytes(bytes(3 * MIB))
    return tracks


def test_only_the_album_that_is_played_wakes_a_disk(workshop):
    volume = workshop.volume("emulated", 4 * GIB, disks=4)
    tracks = make_album(volume / "album")
    (device,) = devices_of(*tracks)
    volume.remount("spindown=1,power=save")
    for path in volume.root, *tracks:
        path.stat()
    devices_of(*tracks)
    for disk in volume.disks:
        disk.tell("timing on")
        disk.tell("standby 1")
    wait_until(lambda: all(disk.stats()["asleep_s"] for disk in volume.disks), "the disks to sleep")
    wait_until(lambda: all(asleep(volume)), "the daemon to know it")

    run("df", volume.root)
    assert "active, asleep" in run("platterfs", "status", volume.root).stdout
    assert 'device="3"' in "".join(
        line
        for line in run("platterfs", "status", "--prometheus", volume.root).stdout.splitlines()
        if line.startswith("platterfs_device_asleep") and line.endswith(" 1")
    )
    (volume / "note").write_text("not synced")
    time.sleep(1.5)
    assert spin_ups(volume) == [0, 0, 0, 0]

    volume.disks[device].tell("standby 0")
    for track in tracks:
        track.read_bytes()
    woken = spin_ups(volume)
    assert woken[device] == 1 and not any(count for disk, count in enumerate(woken) if disk not in (0, device))
    figures = run_json("platterfs", "stat", "--json", volume.root)
    played, other = figures["devices"][device], figures["devices"][1 if device != 1 else 2]
    assert played["spin_ups"] >= 1 and not played["errors"]
    assert other["spin_ups"] == 0 and other["asleep_ns"] > 1.5e9
    assert played["estimated_joules"] > other["estimated_joules"] + 4 * (4.5 - 1.25)
    assert figures["processor"]["estimated_joules"] == pytest.approx(10 * figures["processor"]["seconds"])
    assert figures["processor"]["seconds"] > 0
    for disk in volume.disks:
        disk.tell("timing off")


def test_a_disk_that_cannot_be_stopped_is_logged_once(workshop):
    volume = workshop.volume("loop", mount=False)
    with volume.in_foreground() as daemon:
        run("platterfs", "tune", volume.root, "spindown=1")
        for _ in range(2):
            wait_until(lambda: asleep(volume) == [True], "the idle clock")
            write_synced(volume / "file", b"wakes it")
    assert daemon.log.count("cannot be put to sleep (Operation not supported)") == 1


def test_spindown_is_checked_and_lengthens_a_saving_commit(volume):
    def options():
        return run_json("platterfs", "tune", "--json", volume.root)["options"]

    assert options()["spindown"] == "off"
    for settings, spindown, commit in [
        ("spindown=2m", "120", "5"),
        ("power=save", "120", "4050"),
        ("spindown=1h", "3600", "7200"),
        ("spindown=off", "off", "600"),
    ]:
        run("platterfs", "tune", volume.root, settings)
        assert (options()["spindown"], options()["commit"]) == (spindown, commit)
    for value in "soon", "-1", "0.5", "0.0001", "2d":
        result = run("platterfs", "tune", volume.root, f"spindown={value}", check=False)
        assert result.returncode and "spindown" in result.stderr


def test_together_keeps_large_files_on_one_disk(workshop):
    volume = workshop.volume(disks=3)
    for name in "spread", "command", "xattr":
        (volume / name).mkdir()
    run("platterfs", "layout", volume / "command", "layout=together")
    os.setxattr(volume / "xattr", "user.platterfs.layout", b"together")
    for name, disks in ("spread", 3), ("command", 1), ("xattr", 1):
        (volume / name / "season").mkdir()
        paths = [volume / name / "season" / str(number) for number in range(3)]
        for path in paths:
            run("fallocate", "--length", 64 * MIB, path)
        assert len(devices_of(*paths)) == disks
    assert os.getxattr(volume / "xattr/season/0", "user.platterfs.layout") == b"together"

    run("platterfs", "layout", "-r", volume / "spread", "layout=together")
    run("platterfs", "defrag", volume / "spread")
    assert len(devices_of(volume / "spread")) == 1


def test_the_power_study_counts_the_processor_and_spin_ups(volume):
    tables = bench("power", volume.root, "--factor=0.002")
    assert all(0 < row["processor_joules_per_gb"] < row["joules_per_gb"] for row in tables["blocks"])
    assert all(row["processor_s"] > 0 and row["spin_ups"] < row["bursts"] for row in tables["player"])
    assert [row["options"] for row in tables["logger"]] == ["spindown=off", "spindown=5", "spindown=5,power=save"]
