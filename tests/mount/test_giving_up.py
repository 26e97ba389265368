"""No command gives up or erases a disk that the owner did not mean, and a disk that returns brings its files."""

import os

import pytest
from test_pools import SMALL, column, device, expect_files, refused

from harness import MIB, run, run_on_terminal, write_synced


def fill_each_disk(volume):
    files = {}
    for number in range(len(volume.disks)):
        (volume / str(number)).mkdir()
        run("platterfs", "layout", volume / str(number), f"device={number}")
        files[f"{number}/file"] = os.urandom(MIB)
        write_synced(volume / f"{number}/file", files[f"{number}/file"])
    return files


def pool_without(workshop, *away, disks=3, mkfs=()):
    volume = workshop.volume(size=SMALL, disks=disks, mkfs=mkfs)
    files, everyone = fill_each_disk(volume), volume.disks
    volume.unmount()
    others = [disk for number, disk in enumerate(everyone) if number not in away]
    run("mount.platterfs", others[0], volume.root, "-o", ",".join(["degraded", *(f"device={d}" for d in others[1:])]))
    return volume, files


def device_on_terminal(answer, *words):
    return run_on_terminal("platterfs", "device", *words, typed=answer, streams=["stdout"])


def test_remove_missing_says_what_is_lost_asks_and_can_name_one_disk(workshop):
    volume, files = pool_without(workshop, 2, 3, disks=4)
    assert "no missing or failed device" in refused("device", "remove", "--missing", volume.root, 1)
    for answer in b"n\n", b"\n", b"\x04":
        result = device_on_terminal(answer, "remove", "--missing", volume.root)
        assert result.returncode == 1 and result.stdout.count("will be given up") == 2 and "2.0 MiB" in result.stdout
    assert column(volume, "state") == ["active", "active", "missing", "missing"]
    assert device_on_terminal(b"y\n", "remove", "--missing", volume.root, 3).returncode == 0
    assert column(volume, "state") == ["active", "active", "missing", "lost"]
    device("remove", volume, "--missing")
    assert "back with its files" in device("add", volume, volume.disks[2])
    volume.unmount()
    run("mount.platterfs", volume.disk, volume.root)
    assert column(volume, "state") == ["active"] * 4
    expect_files(volume, files)


def test_replace_gives_up_only_the_disk_that_it_names(workshop):
    (volume, files), new = pool_without(workshop, 2, 3, disks=4), workshop.disk(size=SMALL)
    assert "--missing" in refused("device", "replace", volume.root, 3, new)
    assert device_on_terminal(b"n\n", "replace", "--missing", volume.root, 3, new).returncode == 1
    assert os.stat(new).st_blocks == 0
    assert run("platterfs", "device", "replace", "--missing", volume.root, 3, new, check=False).returncode == 3
    assert column(volume, "state") == ["active", "active", "missing", "lost", "active"]
    volume.disks.append(new)
    volume.remount()
    expect_files(volume, files)


def test_replace_ends_when_the_copies_are_on_the_new_disk(workshop):
    volume, files = pool_without(workshop, 1, mkfs=["--copies", "3"])
    volume.disks = [volume.disk, workshop.disk(size=SMALL), volume.disks[2]]
    device("replace", volume, 1, volume.disks[1])
    assert column(volume, "used") == [3 * MIB] * 3
    expect_files(volume, files)


@pytest.mark.parametrize("command", [["add", "-f"], ["replace", "-f", 0], ["replace", "-f", "--missing", 3]])
def test_force_takes_a_member_back(workshop, command):
    volume, files = pool_without(workshop, 2, 3, disks=4)
    result = run("platterfs", "device", command[0], volume.root, *command[1:], volume.disks[2], check=False)
    assert result.returncode == (command[0] == "replace") and "back with its files" in result.stdout
    assert column(volume, "state") == ["active", "active", "active", "missing"]
    assert "platterfs device add" in run("mkfs.platterfs", volume.disks[3], check=False).stderr
    volume.remount()
    expect_files(volume, files)


def test_a_disk_that_was_given_up_and_then_written_alone_stops_no_mount_and_takes_erase(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    fill_each_disk(volume)
    volume.unmount()
    for kept, other in volume.disks, reversed(volume.disks):
        with other.hidden():
            run("mount.platterfs", kept, volume.root, "-o", "degraded")
        device("remove", volume, "--missing")
        write_synced(volume / "side", str(kept).encode())
        volume.unmount()
    for disk in reversed(volume.disks):
        run("mount.platterfs", disk, volume.root)
        assert (volume / "side").read_text() == str(disk)
        volume.unmount()
    run("mount.platterfs", volume.disk, volume.root)
    assert "each written without the other" in refused("device", "add", "-f", volume.root, volume.disks[1])
    assert "as device 2" in device("add", volume, "--erase", volume.disks[1])


def test_fsck_and_mount_leave_a_replaced_disk_alone(workshop):
    volume, _ = pool_without(workshop, 2, mkfs=["--copies", "2"])
    old, volume.disks[2] = volume.disks[2], workshop.disk(size=SMALL)
    device("replace", volume, 2, volume.disks[2])
    volume.unmount()
    with open(old, "r+b") as image:
        os.pwrite(image.fileno(), bytes(4096), SMALL - 4096)  # a label that fsck would restore, on a member
    before = os.stat(old).st_mtime_ns
    run("fsck.platterfs", "-y", volume.disk)
    run("mount.platterfs", old, volume.root)
    assert column(volume, "device") == [0, 1, 3] and os.stat(old).st_mtime_ns == before
