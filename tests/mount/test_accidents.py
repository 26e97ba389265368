"""What an owner does to a disk by mistake, with the real programs."""

import errno
import os
import random
import re

import pytest

from fixtures import manifest
from harness import GIB, KIB, MIB, run, run_on_terminal, wait_until

SMALL, HUGE = 200 * 10**6, 16 * 10**12
ZEROS = 100 * 10**6
FORCED = {
    "mkfs.ext4": ["-qF", "-E", "nodiscard,lazy_journal_init=1"],
    "mkfs.xfs": ["-qfK"],
    "mkfs.btrfs": ["-qfK"],
}


def populate(volume, spacing):
    """Small files with preallocated room between them, so that they lie across the disk. Unmounts."""
    files = {f"file{index}": random.Random(index).randbytes(100 * KIB) for index in range(20)}
    for name, data in files.items():
        with open(volume / name, "wb") as file:
            os.posix_fallocate(file.fileno(), 0, spacing)
            file.write(data)
    volume.unmount()
    return files


def zero(disk, offset, size):
    run("fallocate", "--punch-hole", "--offset", offset, "--length", size, disk.image)


def is_lost(path, data):
    try:
        with open(path, "rb") as file:
            assert file.read(len(data)) == data
    except OSError as error:
        assert error.errno == errno.EIO
        return True
    return False


def repair(volume, files, *flags):
    """Returns the files that are lost, which must be those that fsck and status name."""
    assert volume.fsck("-n", *flags, check=False).returncode == 4
    result = volume.fsck("-y", *flags, check=False)
    assert result.returncode == 1, result.stderr
    volume.fsck("-n")
    volume.mount()
    named = set(re.findall(r"^\[data-hit\] /(\w+)", result.stdout, re.MULTILINE))
    assert (
        set(re.findall(r"/(file\d+)", run("platterfs", "status", "--json", volume.root, check=False).stdout)) == named
    )
    assert {name for name, data in files.items() if is_lost(volume / name, data)} == named
    return named


@pytest.mark.parametrize(
    ("size", "disks", "ends"),
    [(SMALL, 1, "start"), (SMALL, 1, "end"), (SMALL, 3, "start"), (256 * MIB, 1, "start end"), (HUGE, 1, "start end")],
)
def test_zeros_over_an_end_lose_only_the_data_there(workshop, size, disks, ends):
    volume = workshop.volume(size=size, disks=disks)
    run("platterfs", "layout", volume.root, "device=0")
    files = populate(volume, 8 * MIB)
    with open(volume.disk, "rb", buffering=0) as image:
        heads = {os.pread(image.fileno(), 16, at): at for at in range(0, min(size, 256 * MIB), 4 * KIB)}
    places = {name: heads[data[:16]] for name, data in files.items() if size < GIB}
    starts = [{"start": 0, "end": size - ZEROS}[end] for end in ends.split()]
    for start in starts:
        zero(volume.disk, start, ZEROS)
    hit = {name for name, at in places.items() for start in starts if start - 100 * KIB < at < start + ZEROS}
    assert repair(volume, files) == hit
    assert bool(hit) == (size < GIB) and len(hit) < len(files)


@pytest.mark.parametrize("maker", FORCED)
def test_another_mkfs_holds_back_and_if_forced_is_undone(workshop, maker):
    volume = workshop.volume(size=GIB, disks=3)
    files = populate(volume, 100 * MIB)
    member = volume.disks[2]
    before = member.image.stat().st_mtime_ns
    result = run_on_terminal(maker, member, typed=b"n\n")  # Without one mke2fs does not ask.
    assert result.returncode and "jbd" in result.stdout and member.image.stat().st_mtime_ns == before

    run(maker, *FORCED[maker], member)
    assert volume.mount(check=False).returncode
    assert "--take-back" in volume.fsck("-y", check=False).stderr
    assert len(repair(volume, files, "--take-back")) <= 2
    assert run("wipefs", "--noheadings", "--output=TYPE", member).stdout == "jbd\n"


@pytest.mark.parametrize("disks", [1, 2])
def test_a_wiped_disk_is_not_found_until_fsck_restores_it(workshop, disks):
    volume = workshop.volume(size=SMALL, disks=disks)
    run("platterfs", "layout", volume.root, f"device={disks - 1}")  # or the pool would mount without that disk
    files = populate(volume, MIB)
    assert "erased" in run("wipefs", "--all", volume.disks[-1]).stdout
    assert run("wipefs", volume.disks[-1]).stdout == ""
    result = volume.start("mount.platterfs", volume.disk, volume.root, check=False)
    assert result.returncode and ("missing" if disks > 1 else "fsck.platterfs") in result.stderr
    assert volume.mount(check=False).returncode
    assert volume.fsck("-p", check=False).returncode == 4
    assert not repair(volume, files)


@pytest.mark.parametrize(("size", "gap"), [(64 * MIB, 512), (SMALL, 4 * KIB), (HUGE, MIB)])
def test_a_disk_that_was_rescued_to_a_larger_one_is_recognised(workshop, size, gap):
    volume = workshop.volume(size=size)
    files = populate(volume, MIB)
    volume.disk.resize(size + GIB)
    zero(volume.disk, 0, gap)
    assert "fsck.platterfs" in volume.mount(check=False).stderr
    assert not repair(volume, files)
    before = os.statvfs(volume.root).f_blocks
    run("platterfs", "grow", volume.root)
    assert os.statvfs(volume.root).f_blocks > before


def test_a_disk_that_was_removed_or_formatted_anew_does_not_come_back(workshop):
    volume = workshop.volume(size=2 * GIB, disks=2)
    removed = volume.disks.pop()
    run("platterfs", "device", "remove", volume.root, removed)
    assert "not a platterfs volume" in run("fsck.platterfs", "-y", removed, check=False).stderr
    (volume / "old").touch()
    volume.unmount()
    run("mkfs.platterfs", "-f", "--size=1G", volume.disk)
    zero(volume.disk, 0, ZEROS)
    repair(volume, {})
    assert os.listdir(volume.root) == []


@pytest.mark.parametrize("fixture", ["v1-clean", "v2-clean"])
def test_an_older_volume_gets_its_backups_and_a_tree_away_from_the_ends(workshop, fixture):
    volume = workshop.adopt(*manifest.load(fixture, workshop.new_folder())[0])
    volume.disk.resize(GIB)
    volume.mount()
    run("platterfs", "grow", volume.root)
    names = sorted(volume.root.rglob("*"))
    volume.unmount()

    def is_ready():
        volume.mount()
        volume.unmount()
        dump = run("platterfs", "dump", volume.disk).stdout
        twins = [int(block) * 4 * KIB for block in re.findall(r"twin=0:(\d+)", dump)]
        return "label=1" in dump and twins and min(twins) > ZEROS

    wait_until(is_ready, "the backups")
    zero(volume.disk, 0, ZEROS)
    zero(volume.disk, GIB - ZEROS, ZEROS)
    assert "[overwritten]" in volume.fsck("-y", check=False).stdout
    volume.mount()
    assert sorted(volume.root.rglob("*")) == names
