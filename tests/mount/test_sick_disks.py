"""Disks that hang or fail one area after the other, and platterfs device offline."""

import errno
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from test_pools import SMALL, column, device, expect_files, populate, refused

from harness import MIB, marked_processes, run, run_json, wait_until, write_synced

BLOCK = 4096


def put(volume, name, number, size):
    data = random.Random(name).randbytes(size)
    (volume / name).touch()
    run("platterfs", "layout", volume / name, f"device={number}")
    write_synced(volume / name, data)
    return data


def place_of(path, number):
    (file,) = run_json("platterfs", "frag", "--json", "--verbose", path)["files"]
    (piece,) = (piece for piece in file["runs"] if piece["device"] == number)
    return piece["physical"]


def test_a_pool_goes_on_without_a_disk_that_hangs_and_takes_it_back(workshop):
    volume = workshop.volume("emulated", size=SMALL, disks=2, mkfs=["--copies", "2"])
    files = {"file": put(volume, "file", 1, MIB)}
    volume.remount("disk_timeout=off")
    with volume.disks[1].hung():
        expect_files(volume, files)
        assert column(volume, "state") == ["active", "active"]
        run("platterfs", "tune", volume.root, "disk_timeout=2s")
        files["file"] = put(volume, "file", 1, 2 * MIB)
        assert column(volume, "state") == ["active", "failed"]
        assert "has not answered" in refused("device", "add", volume.root, volume.disks[1])
    wait_until(
        lambda: (
            not run("platterfs", "device", "add", volume.root, volume.disks[1], check=False).returncode
            or column(volume, "state") == ["active", "active"]
        ),
        "the disk to be taken in",
    )
    run("platterfs", "protect", volume.root)
    volume.remount("")
    expect_files(volume, files)


def test_a_pool_can_be_unmounted_while_a_disk_hangs(workshop):
    volume = workshop.volume("emulated", size=SMALL, disks=2, mkfs=["--copies", "2"], options="disk_timeout=2")
    with volume.disks[1].hung():
        files = {"file": put(volume, "file", 0, MIB)}
        run("umount", volume.root)
        assert not volume.mounted
    volume.mount("")
    expect_files(volume, files)


def test_replace_names_the_file_with_a_bad_block_and_leaves_the_disk_unerased(workshop):
    volume, new = workshop.volume("emulated", size=SMALL, disks=2), workshop.disk(size=SMALL)
    files, data, old = populate(volume, size=MIB // 8), put(volume, "unlucky", 1, MIB), volume.disks[1]
    old.tell(f"bad {place_of(volume / 'unlucky', 1) + 5 * BLOCK} {BLOCK}")
    volume.remount()
    result = run("platterfs", "device", "replace", volume.root, old, new, check=False)
    assert result.returncode == 3 and "/unlucky (4" in result.stdout and "not erased" in result.stdout
    with open(old.image, "rb") as image:
        assert any(image.read(BLOCK))

    volume.disks[1] = new
    volume.remount()
    expect_files(volume, files)
    assert column(volume, "device") == [0, 2]
    with open(volume / "unlucky", "rb", buffering=0) as file:
        assert os.pread(file.fileno(), 5 * BLOCK, 0) == data[: 5 * BLOCK]
        assert os.pread(file.fileno(), MIB, 6 * BLOCK) == data[6 * BLOCK :]
        with pytest.raises(OSError) as failure:
            os.pread(file.fileno(), 1, 5 * BLOCK)
    assert failure.value.errno == errno.EIO
    assert "/unlucky" in run("platterfs", "status", volume.root, check=False).stdout


def test_a_disk_that_keeps_failing_is_drained_by_itself(workshop):
    volume = workshop.volume("emulated", size=2 * SMALL, disks=3, mkfs=["--copies", "2"])
    files = {"file": put(volume, "file", 2, 24 * MIB)}
    volume.disks[2].tell(f"bad {place_of(volume / 'file', 2)} {24 * MIB}")
    volume.remount()
    run("platterfs", "scrub", volume.root, check=False)
    wait_until(lambda: column(volume, "state")[2] == "draining" and not column(volume, "used")[2], "the draining")
    assert "keeps failing" in run("platterfs", "status", volume.root, check=False).stdout
    volume.remount()
    expect_files(volume, files)
    run("platterfs", "protect", volume.root)


@pytest.mark.parametrize("member", [0, 2], ids=["named at mount", "found"])
def test_an_offline_disk_stays_untouched_through_mounts_and_checks(workshop, member):
    volume = workshop.volume(size=SMALL, disks=3, mkfs=["--copies", "2"])
    files, disk = populate(volume, size=MIB // 4), volume.disks[member]
    assert "is offline" in device("offline", volume, disk)
    before = disk.image.read_bytes()
    files["new"] = put(volume, "new", 1, MIB)
    volume.unmount()
    volume.fsck("-fy", "--degraded")
    volume.mount()
    write_synced(volume / "later", b"later")
    expect_files(volume, files)
    assert column(volume, "state")[member] == "offline"
    assert "is offline" in run("platterfs", "status", volume.root, check=False).stdout
    assert disk.image.read_bytes() == before

    assert "is back" in device("add", volume, disk)
    run("platterfs", "protect", volume.root)
    volume.remount()
    assert column(volume, "state") == ["active"] * 3


def test_offline_says_why_it_refuses(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    put(volume, "file", 1, MIB)
    assert "only working copy of 1" in refused("device", "offline", volume.root, 1)
    assert "not a device" in refused("device", "offline", volume.root, 7)
    device("offline", volume, 1, "--force")
    assert "only copy of the metadata" in refused("device", "offline", "--force", volume.root, 0)
    device("add", volume, volume.disks[1])


def test_a_mount_does_not_wait_for_disks_that_hang(workshop):
    volume = workshop.volume("emulated", size=SMALL, disks=3, mkfs=["--copies", "2"])
    files = {"file": put(volume, "file", 2, MIB)}
    volume.unmount()
    other = workshop.volume("emulated", size=SMALL, options="disk_timeout=1", mount=False)
    with volume.disks[2].hung(), other.disk.hung(), ThreadPoolExecutor() as pool:
        refusal = pool.submit(other.mount, check=False)
        volume.start("mount.platterfs", volume.disk, volume.root, "-o", "disk_timeout=1", seconds=90)
        expect_files(volume, files)
        assert column(volume, "state") == ["active", "active", "missing"]
        assert refusal.result().returncode == 32 and "does not answer" in refusal.result().stderr
        run("umount", volume.root)
    volume.mount()
    expect_files(volume, files)


def test_a_pool_that_awaits_a_member_can_be_unmounted_while_a_new_disk_hangs(workshop):
    volume = workshop.volume("emulated", size=SMALL, disks=3, mkfs=["--copies", "2"])
    volume.unmount()
    with volume.disks[2].hidden():
        volume.start("mount.platterfs", volume.disk, volume.root, "-o", "device_wait=0")
        os.kill(volume.pid, signal.SIGSTOP)
        stranger = workshop.disk("emulated", SMALL)
        in_flight = Path("/sys/class/block", stranger.path.name, "inflight")
        with stranger.hung():
            os.kill(volume.pid, signal.SIGCONT)
            wait_until(lambda: in_flight.read_text().split()[0] != "0", "a read of the new disk")
            run("umount", volume.root, seconds=20)
        wait_until(lambda: not marked_processes(volume.root), "the daemon to end")
    volume.mount()
