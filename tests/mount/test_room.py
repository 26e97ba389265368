"""Room for copies, as a user meets it: a full pool, a disk that goes, and one that stays away."""

import errno
import os
import random

from test_copies import DATA, status, used
from test_pools import SMALL

from harness import MIB, run, run_json, wait_until, write_synced


def available(path):
    space = os.statvfs(path)
    return space.f_bavail * space.f_frsize


def fill(path):
    with open(path, "wb") as file:
        try:
            while True:
                os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, MIB)
        except OSError as error:
            assert error.errno == errno.ENOSPC
    return path.stat().st_size


def write_on(volume, name, devices, data):
    """A file on those two disks alone."""
    others = [device for device in range(len(volume.disks)) if device not in devices]
    for device in others:
        run("platterfs", "device", "drain", volume.root, device)
    write_synced(volume / name, data)
    for device in others:
        run("platterfs", "device", "activate", volume.root, device)


def test_balance_frees_stranded_room_and_a_growing_file_gets_all_of_it(workshop):
    volume = workshop.volume(size=SMALL, disks=3, mkfs=["--copies", "2"])
    offered = available(volume.root)
    size = offered * 6 // 10
    write_on(volume, "old", [0, 1], bytes(size))
    assert available(volume.root) < offered // 5
    run("platterfs", "device", "balance", volume.root)
    assert size + fill(volume / "new") >= 0.97 * offered


def test_one_of_four_disks_that_are_70_percent_full_can_be_removed(workshop):
    volume = workshop.volume(size=SMALL, disks=4, mkfs=["--copies", "2"])
    data = random.Random(1).randbytes(available(volume.root) * 35 // 100)
    write_on(volume, "first", [0, 1], data)
    write_synced(volume / "second", data[::-1])
    assert len(set(used(volume))) == 1
    run("platterfs", "device", "remove", volume.root, 3)
    volume.disks.pop()
    volume.remount()
    assert (volume / "first").read_bytes() == data and (volume / "second").read_bytes() == data[::-1]
    assert run("platterfs", "protect", volume.root).stdout == "Every file has its copies.\n"


def test_a_removal_that_runs_out_of_room_says_so_and_goes_on_by_itself(workshop):
    volume = workshop.volume(size=SMALL, disks=3, mkfs=["--copies", "2"])
    write_on(volume, "file", [1, 2], DATA)
    (volume / "filler").touch()
    run("platterfs", "layout", volume / "filler", "copies=1", "device=0")
    # A deleted file that is still open is not moved out of the way.
    with open(volume / "filler", "wb") as filler:
        os.posix_fallocate(filler.fileno(), 0, status(volume)["devices"][0]["free"] - MIB)
        run("platterfs", "layout", volume / "filler", "device=auto")
        (volume / "filler").unlink()
        stopped = run("platterfs", "device", "remove", volume.root, 2, check=False)
        assert stopped.returncode == 1 and "goes on by itself" in stopped.stderr
        assert [job["awaits_room"] for job in status(volume)["jobs"]] == [True]
        assert "waiting for room" in run("platterfs", "status", volume.root, check=False).stdout
    wait_until(lambda: not status(volume)["jobs"], "the removal", seconds=100)
    volume.disks.pop()
    volume.remount()
    assert (volume / "file").read_bytes() == DATA and len(used(volume)) == 2


def test_a_disk_that_stays_away_has_its_copies_made_again_and_brings_its_own_files_back(workshop):
    volume = workshop.volume(size=SMALL, disks=3, mkfs=["--copies", "2"])
    for name, copies in (("twice", 2), ("once", 1)):
        (volume / name).touch()
        run("platterfs", "layout", volume / name, f"copies={copies}", "device=2")
        write_synced(volume / name, DATA)
    before = used(volume)
    volume.unmount()
    rest = workshop.adopt(*volume.disks[:2])
    rest.expect_clean = False
    with volume.disks[2].hidden():
        rest.mount("degraded")
        assert run_json("platterfs", "tune", "--json", rest.root)["options"]["rebuild_after"] == "21600"
        assert status(rest)["copies"]["missing_bytes"] >= len(DATA)
        run("platterfs", "tune", rest.root, "rebuild_after=1s")
        wait_until(lambda: not status(rest)["copies"]["missing_bytes"], "the copies")
        assert [row["state"] for row in status(rest)["devices"]] == ["active", "active", "missing"]
        rest.unmount()
    volume.mount()
    assert (volume / "twice").read_bytes() == DATA and (volume / "once").read_bytes() == DATA
    assert sum(used(volume)) == sum(before) and used(volume)[2] == before[2] // 2
