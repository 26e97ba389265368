"""Copies as a user meets them: asking for them, waiting for them, and losing a disk."""

import errno
import os
import random

import pytest
from test_pools import SMALL

from harness import MIB, run, run_json, write_synced

DATA = random.Random(1).randbytes(3 * MIB + 5)


def used(volume):
    return [row["used"] for row in run_json("platterfs", "device", "list", "--json", volume.root)["devices"]]


def status(volume):
    return run_json("platterfs", "status", "--json", volume.root, check=False)


def mount_without(workshop, volume, index):
    """The same volume, on the other disks alone."""
    volume.unmount()
    rest = workshop.adopt(*(disk for number, disk in enumerate(volume.disks) if number != index))
    rest.expect_clean = False
    rest.mount("degraded")
    return rest


def test_existing_files_get_the_copies_of_their_directory_and_survive_either_disk(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    (volume / "photos/old").mkdir(parents=True)
    write_synced(volume / "photos/old/picture", DATA)
    blocks, before = (volume / "photos/old/picture").stat().st_blocks, sum(used(volume))
    run("platterfs", "layout", volume / "photos", "copies=2")
    assert run("platterfs", "protect", volume.root).stdout == "Every file has its copies.\n"
    assert os.getxattr(volume / "photos/old/picture", "user.platterfs.copies") == b"2"
    assert used(volume) == [before, before] and (volume / "photos/old/picture").stat().st_blocks == blocks
    volume.unmount()
    for index in range(2):
        rest = workshop.adopt(volume.disks[index])
        rest.expect_clean = False
        with volume.disks[1 - index].hidden():
            rest.mount("degraded,ro")
            assert (rest / "photos/old/picture").read_bytes() == DATA
            rest.unmount()
            assert "--degraded" in rest.fsck(check=False).stderr
            rest.fsck("-n", "--degraded")

    volume.mount()
    os.removexattr(volume / "photos", "user.platterfs.copies")
    run("platterfs", "protect", volume.root)
    assert sum(used(volume)) == before


def test_a_disk_that_dies_costs_nothing_and_status_follows_its_return(workshop):
    volume = workshop.volume("emulated", size=SMALL, disks=2, mkfs=["--copies", "2"])
    write_synced(volume / "old", DATA)
    volume.remount()
    volume.disks[0].tell("volatile 1")
    volume.disks[0].tell("cut")
    assert (volume / "old").read_bytes() == DATA
    write_synced(volume / "new", DATA[:MIB])
    refusal = run("platterfs", "protect", volume.root, check=False)
    assert refusal.returncode == 3 and "MiB of copies are lacking, and a disk is away" in refusal.stderr
    size = (volume / "old").stat().st_blocks * 512
    assert (
        status(volume)["copies"].items() >= {"pending_files": 2, "missing_bytes": MIB + size, "working": False}.items()
    )
    assert "of copies, for 2 files" in run("platterfs", "status", volume.root, check=False).stdout
    assert run("platterfs", "protect", "--list", "-0", volume.root).stdout == "/old\0/new\0"

    volume.disks[0].tell("power on")
    run("platterfs", "device", "add", volume.root, volume.disks[0])
    run("platterfs", "protect", volume.root)
    assert status(volume)["copies"]["missing_bytes"] == 0
    volume.remount()
    volume.disks[1].tell("cut")
    assert (volume / "new").read_bytes() == DATA[:MIB]
    volume.disks[1].tell("power on")


def test_the_copies_of_a_disk_that_is_given_up_are_made_again_after_a_kill(workshop):
    volume = workshop.volume(size=SMALL, disks=3, mkfs=["--copies", "2"])
    for number in range(6):
        write_synced(volume / str(number), DATA)
    before = sum(used(volume))
    volume.expect_clean = False
    with volume.disks[1].hidden():
        rest = mount_without(workshop, volume, 1)
        run("platterfs", "device", "remove", rest.root, "--missing")
        rest.kill()
        rest.mount("")
        run("platterfs", "protect", rest.root)
        assert used(rest) == [before // 2] * 2 and status(rest)["healthy"]
        assert all((rest / str(number)).read_bytes() == DATA for number in range(6))
        rest.expect_clean = True
        rest.finish()


def test_df_counts_in_the_copies_of_its_path_and_write_refuses_the_rest(workshop):
    volume = workshop.volume(disks=[workshop.disk(size=size * MIB) for size in (64, 256)])
    (volume / "safe").mkdir()
    os.setxattr(volume / "safe", "user.platterfs.copies", b"2\n")
    plain, safe = os.statvfs(volume.root), os.statvfs(volume / "safe")
    assert safe.f_blocks == plain.f_blocks // 2 and safe.f_bavail * safe.f_frsize < 64 * MIB
    with open(volume / "safe/file", "wb", buffering=0) as file:
        with pytest.raises(OSError) as refusal:
            while True:
                file.write(bytes(MIB))
        assert refusal.value.errno == errno.ENOSPC
        os.fsync(file.fileno())
    assert (volume / "safe/file").stat().st_size == pytest.approx(safe.f_bavail * safe.f_frsize, rel=0.05)
    assert status(volume)["copies"]["missing_bytes"] == 0
    write_synced(volume / "plain", bytes(100 * MIB))


def test_more_copies_than_disks_are_refused_and_partitions_count_as_one(workshop, volume):
    refusal = run("platterfs", "layout", volume.root, "copies=2", check=False)
    assert refusal.returncode == 1 and "2 copies need 2 disks" in refusal.stderr
    for value in ["0", "4", "auto", "two"]:
        assert "copies=1|2|3" in run("platterfs", "layout", volume.root, f"copies={value}", check=False).stderr

    parts = workshop.partitions(2, SMALL)
    refusal = run("mkfs.platterfs", "--copies", 2, *parts, check=False)
    assert refusal.returncode == 1 and "share a drive count as one" in refusal.stderr
    assert run("mkfs.platterfs", "--copies", 4, *parts, check=False).returncode == 2
