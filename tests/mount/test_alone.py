"""A member that is no mirror can be read with no other disk, and fsck makes a volume of what is left."""

import errno
import hashlib
import os
import shutil

import pytest
from test_pools import SMALL

from harness import MIB, Disk, run, run_json, wait_until, write_synced


def catalogues(volume):
    status = run_json("platterfs", "status", "--json", volume.root, check=False)
    return [device["catalogue"] for device in status["devices"]]


def fill(volume):
    """A folder on each disk. Returns the files' contents."""
    files = {}
    for number in range(len(volume.disks)):
        (volume / str(number)).mkdir()
        run("platterfs", "layout", volume / str(number), f"device={number}")
        files[f"{number}/file"] = os.urandom(3 * MIB + number)
        write_synced(volume / f"{number}/file", files[f"{number}/file"])
    return files


def carry_away(workshop, *disks):
    """Copies of the disks in a folder of their own, where no search finds the others."""
    folder = workshop.new_folder()
    copies = [shutil.copy(disk.image, folder) for disk in disks]
    return workshop.adopt(*(Disk(copy, copy) for copy in copies))


def digest(disk):
    return hashlib.sha256(disk.image.read_bytes()).digest()


def expect_eio(path):
    with pytest.raises(OSError) as raised:
        path.read_bytes()
    assert raised.value.errno == errno.EIO


def test_one_disk_is_read_in_another_computer(workshop):
    volume = workshop.volume(size=SMALL, disks=4)
    files = fill(volume)
    os.link(volume / "3/file", volume / "link")
    os.symlink("3/file", volume / "symlink")
    os.setxattr(volume / "link", "user.note", b"kept")
    os.chown(volume / "link", 12, 34)
    before = os.stat(volume / "link")
    assert catalogues(volume)[:2] == ["needless"] * 2
    volume.unmount()

    alone = carry_away(workshop, volume.disks[3])
    alone.expect_clean = False
    untouched = digest(alone.disk)
    assert "-o ro,degraded" in alone.mount(check=False).stderr
    assert "fsck.platterfs -y --degraded" in alone.mount("degraded", check=False).stderr
    alone.mount("ro,degraded")
    after = os.stat(alone / "symlink")
    fields = ("st_mode", "st_uid", "st_gid", "st_nlink", "st_mtime_ns", "st_size")
    assert [getattr(after, name) for name in fields] == [getattr(before, name) for name in fields]
    assert (alone / "link").read_bytes() == files["3/file"]
    assert os.getxattr(alone / "link", "user.note") == b"kept"
    expect_eio(alone / "2/file")
    lost = run("platterfs", "device", "lost", alone.root, check=False).stdout
    assert "2/file" in lost and "3/file" not in lost
    status = run("platterfs", "status", alone.root, check=False)
    assert status.returncode == 3 and "read from the catalogue" in status.stdout
    assert run("mount.platterfs", alone.disk, alone.root, "-o", "remount,rw", check=False).returncode
    alone.unmount()
    assert digest(alone.disk) == untouched


def test_fsck_makes_a_volume_of_the_disks_that_are_left_after_a_crash(workshop):
    volume = workshop.volume(size=SMALL, disks=4)
    files = fill(volume)
    wait_until(lambda: catalogues(volume)[2:] == ["current"] * 2, "the catalogues", seconds=90)
    volume.kill()

    left = carry_away(workshop, *volume.disks[2:])
    assert "--degraded" in left.fsck("-y", check=False).stderr
    assert left.fsck("-p", "--degraded", check=False).returncode == 4
    repair = run("fsck.platterfs", "-y", "--degraded", left.disk, check=False)
    assert repair.returncode == 1
    assert [line.split()[1] for line in repair.stdout.splitlines() if "[data-lost]" in line] == ["/0/file", "/1/file"]
    left.mount()
    for name in "2/file", "3/file":
        assert (left / name).read_bytes() == files[name]
    expect_eio(left / "0/file")
    for name in "0/file", "1/file":
        (left / name).unlink()
    write_synced(left / "0/new", b"new")
    run("platterfs", "protect", left.root)
    run("platterfs", "scrub", left.root)
    run("platterfs", "status", left.root)
