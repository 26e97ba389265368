"""What lies beneath and around a volume: sync, swap, RAID, mount(8). tests/boot has what needs systemd or a driver."""

import fcntl
import os
import signal
import struct
import subprocess
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from test_posix import stalled

from harness import KIB, MIB, has_ended, kernel_is_before, run, run_json, wait_until, write_synced
from syscalls import LIBC, mapped, opened

LONG_AGO = 10**18

# Stores into mappings, calls sync(2), and kills the daemon. Starting a process or closing a file would write them back.
STORE_AND_SYNC = """
import mmap, os, signal, sys
mappings = []
for number in range(64):
    file = os.open(f"{sys.argv[1]}/{number}", os.O_RDWR | os.O_CREAT)
    os.ftruncate(file, 256 << 10)
    mappings.append(mmap.mmap(file, 0))
for mapping in mappings:
    mapping[::8192] = b"x" * 32
os.sync()
os.kill(int(sys.argv[2]), signal.SIGKILL)
os._exit(0)
"""


@pytest.mark.parametrize("kind", ["image", "loop"])
def test_sync_keeps_writes(workshop, kind):
    volume = workshop.volume(kind, options="commit=600")
    pid = volume.pid
    for turn in range(3):
        (volume / str(turn)).write_bytes(b"x" * MIB)
        os.sync()
    os.kill(pid, signal.SIGKILL)
    volume.kill()
    volume.mount()
    assert [(volume / str(turn)).read_bytes() for turn in range(3)] == [b"x" * MIB] * 3


@pytest.mark.parametrize("kind", ["image", "loop"])
def test_sync_keeps_stores_into_a_mapping(workshop, kind):
    volume = workshop.volume(kind, options="commit=600")
    run(sys.executable, "-c", STORE_AND_SYNC, volume.root, volume.pid)
    volume.kill()
    volume.mount()
    assert sum(path.read_bytes().count(b"x") for path in volume.root.iterdir()) == 2048


def test_the_mount_of_an_image_leaves_no_loop_device_behind(workshop):
    def ours():
        return {line for line in run("losetup", "--list").stdout.splitlines() if "platterfs-sync" in line}

    before = ours()
    volume = workshop.volume()
    made = ours() - before
    assert bool(made) != kernel_is_before(6, 18)
    volume.unmount()
    wait_until(lambda: not made & ours(), "the loop device to go")


@pytest.fixture
def users_mount(workshop):
    """An ordinary user's image, its mount point, and a function that runs a command there as that user."""
    namespace, image = workshop.namespace(), workshop.new_folder(user=True) / "image"
    place = namespace.folder / "place"
    namespace.run("install", "-d", "-o", "nobody", place)
    run("mkfs.platterfs", "--size=64M", image, user=True)
    namespace.run("mount.platterfs", image, place, user=True)
    yield image, place, partial(namespace.run, user=True)
    namespace.run("fusermount3", "-u", place, user=True)


def test_an_ordinary_users_mount_commits_at_a_pause(workshop, users_mount):
    """No sync reaches such a mount. Without the pause, the commit would start after three seconds."""
    image, place, run_there = users_mount
    run_there("sh", "-c", f"echo kept >{place}/file; sleep 2; cp {image} {image}.copy")
    volume = workshop.adopt(f"{image}.copy")
    volume.mount()
    assert (volume / "file").read_text() == "kept\n"


STORE_AND_SET_MTIME = f"""
import mmap, os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.ftruncate(file, 16 << 20)
mapping = mmap.mmap(file, 0)
for offset in range(0, len(mapping), 8192):
    mapping[offset] = 1
os.utime(file, ns=({LONG_AGO}, {LONG_AGO}))
os.fsync(file)
"""


def test_an_mtime_outlasts_earlier_stores_on_an_ordinary_users_mount(users_mount):
    _, place, run_there = users_mount
    run_there("/usr/bin/python3", "-c", STORE_AND_SET_MTIME, place / "file")
    assert int(run_there("stat", "--cached=never", "--format=%Y", place / "file").stdout) == LONG_AGO // 10**9


def test_an_mtime_outlasts_earlier_stores_anywhere_in_a_large_file(volume):
    with mapped(volume / "file", 256 * MIB) as mapping:
        mapping.store(200 * MIB, b"early")
        os.utime(volume / "file", ns=(LONG_AGO, LONG_AGO))
    volume.remount()
    assert (volume / "file").stat().st_mtime_ns == LONG_AGO


def waits_for_a_page(pid):
    return any("folio_wait" in (task / "wchan").read_text() for task in Path(f"/proc/{pid}/task").iterdir())


# Sets the immutable flag with the bare ioctl, while its stores are dirty.
STORE_AND_PROTECT = """
import fcntl, mmap, os, struct, sys
file = os.open(sys.argv[1], os.O_RDWR)
mapping = mmap.mmap(file, 0)
mapping[:] = b"n" * len(mapping)
print(flush=True)
sys.stdin.readline()
fcntl.ioctl(file, 0x40086602, struct.pack("l", 0x10))
"""


def test_a_daemon_that_is_killed_during_chattr_gives_errors(workshop):
    volume = workshop.volume("emulated", options="cache=4M")
    write_synced(volume / "file", b"o" * 16 * MIB)
    pid, command = volume.pid, [sys.executable, "-c", STORE_AND_PROTECT, volume / "file"]
    with ExitStack() as stack:
        root = os.open(volume.root, os.O_RDONLY)
        stack.callback(LIBC.close, root)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        chattr = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        stack.callback(run, "umount", "--force", "--lazy", "--no-canonicalize", volume.root, check=False)
        chattr.stdout.readline()
        with stalled(workshop):
            print(file=chattr.stdin, flush=True)
            wait_until(lambda: waits_for_a_page(pid), "the daemon to wait for the stores")
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: has_ended(pid), "the daemon to end by itself", seconds=10)
        assert "Error" in chattr.stderr.read()
        with pytest.raises(OSError, match="not connected"):
            os.fstatvfs(root)


def test_swapon_fails_and_filefrag_works(block_volume):
    path = block_volume / "swap"
    write_synced(path, b"x" * 4 * MIB)
    path.chmod(0o600)
    run("mkswap", path)
    result = run("swapon", path, check=False)
    if result.returncode == 0:
        run("swapoff", path)
    assert "Invalid argument" in result.stderr
    with opened(path):  # as a database would have it
        assert "1 extent found" in run("filefrag", path).stdout


def test_a_pool_is_listed_outside_dev_and_found_by_its_disk(workshop, scratch):
    volume = workshop.volume("loop", disks=2)
    (listed,) = run_json("findmnt", "--json", "--source", volume.disk)["filesystems"]
    assert listed["target"] == str(volume.root) and not listed["source"].startswith("/dev/")
    assert os.path.samefile(listed["source"], volume.disk)
    assert run("lsblk", "--noheadings", "--output=MOUNTPOINT", volume.disk).stdout.strip() == str(volume.root)
    (scratch / "fstab").write_text(f"{volume.disk} {volume.root} platterfs defaults\n")
    assert "already mounted" in run("mount", "--all", "--verbose", "--fstab", scratch / "fstab").stdout
    # mount -a calls the helper if LABEL= has come to mean another member.
    assert "already mounted" in run("mount.platterfs", volume.disks[1], volume.root).stderr
    assert run("mount.platterfs", workshop.disk("loop"), volume.root, check=False).returncode
    run("umount", volume.disk)
    assert not volume.mounted


def write_md_superblock(path, at):
    """That of a mirror with metadata 1.0, as far as libblkid looks."""
    block = bytearray(256)
    struct.pack_into("<II", block, 0, 0xA92B4EFC, 1)
    struct.pack_into("<Q", block, 144, at // 512)
    total = sum(struct.unpack("<64I", block))
    struct.pack_into("<I", block, 216, ((total & 0xFFFFFFFF) + (total >> 32)) & 0xFFFFFFFF)
    with opened(path) as file:
        os.pwrite(file, block, at)
        os.fsync(file)


def test_a_leg_of_a_mirror_is_refused_and_not_searched_out(workshop):
    size = 128 * MIB
    volume = workshop.volume("loop", size, disks=2, mkfs=["--size=127M"], mount=False)
    volume.expect_clean = False
    other, leg = volume.disks
    write_md_superblock(leg, size - 8 * KIB)
    before = leg.image.read_bytes()
    for command in (["mount.platterfs", leg, volume.root], ["fsck.platterfs", "-y", leg]):
        result = volume.start(*command, check=False)
        assert result.returncode and "RAID array" in result.stderr
    assert "missing" in volume.start("mount.platterfs", other, volume.root, "-o", "device_wait=0", check=False).stderr
    assert leg.image.read_bytes() == before
    assert "linux_raid_member" in run("mkfs.platterfs", leg, check=False).stderr
    run("mkfs.platterfs", "-f", leg)
    run("fsck.platterfs", "-n", leg)


@pytest.mark.parametrize("on_a_partition", [False, True])
def test_a_partition_is_refused_only_if_its_whole_disk_is_a_leg(workshop, on_a_partition):
    """Metadata 0.90 of the last partition lies just where that of the whole disk would."""
    first, last = workshop.partitions(2, 64 * MIB)
    # After each write to the whole disk, udev would drop its partitions and read them anew, unless it is locked.
    fcntl.flock(workshop.releases.enter_context(opened(first.image)), fcntl.LOCK_EX)
    run("sfdisk", "--no-reread", "--no-tell-kernel", first.image, input="64M,64M\n128M\n")
    run("mkfs.platterfs", first)
    covered = (64 if on_a_partition else 192) * MIB - 64 * KIB
    with opened(first.image) as whole:
        superblock = struct.pack("<9I", 0xA92B4EFC, 0, 90, 0, 0, 1, 0, 1, covered // KIB)
        os.pwrite(whole, superblock, 192 * MIB - 64 * KIB)
        os.fsync(whole)
    assert ("linux_raid_member" in run("blkid", "--probe", last, check=False).stdout) or not on_a_partition
    assert ("RAID array" in run("fsck.platterfs", "-n", first, check=False).stderr) != on_a_partition


def test_a_raid_signature_in_file_data_does_not_lock_the_owner_out(workshop):
    volume = workshop.volume("loop", 128 * MIB, mount=False)
    write_md_superblock(volume.disk, 128 * MIB - 8 * KIB)
    assert "linux_raid_member" in run("blkid", "--probe", volume.disk).stdout
    volume.mount()
