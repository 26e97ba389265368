"""The sentences of GUARANTEES and LIMITS in platterfs(5) that need a kernel, and that no other file could refute."""

import errno
import os
import resource
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from test_posix import fails, stalled

from harness import GIB, KIB, MIB, run, run_json, wait_until, write_synced
from syscalls import mapped, opened


def test_stores_that_were_written_back_are_there_before_the_name_of_a_replacement(workshop):
    volume = workshop.volume("emulated", options="commit=600")
    write_synced(volume / "file", b"old")
    volume.disk.tell("volatile 1")
    with mapped(volume / "draft", MIB) as mapping:
        mapping.store(0, b"n" * MIB)
    os.rename(volume / "draft", volume / "file")
    with opened(volume.root, os.O_RDONLY) as folder:
        os.fsync(folder)
    volume.disk.tell("cut")
    volume.kill()
    volume.disk.tell("power on")
    volume.mount()
    assert (volume / "file").read_bytes() == b"n" * MIB


def test_a_volume_has_up_to_64_devices(workshop):
    *disks, spare = (workshop.disk(size=64 * MIB) for _ in range(65))
    assert "64" in run("mkfs.platterfs", *disks, spare, check=False).stderr
    volume = workshop.volume(disks=disks)
    assert "64 devices" in run("platterfs", "device", "add", volume.root, spare, check=False).stderr
    run("platterfs", "layout", volume.root, "device=63")
    write_synced(volume / "file", b"x" * MIB)
    volume.remount()
    (report,) = run_json("platterfs", "frag", "--json", "--verbose", volume / "file")["files"]
    assert {piece["device"] for piece in report["runs"]} == {63}
    assert (volume / "file").read_bytes() == b"x" * MIB


def test_the_last_byte_of_the_largest_file_is_kept(volume):
    size = 2**63 - 1
    with opened(volume / "file") as file:
        assert os.pwrite(file, b"z", size - 1) == 1
    volume.remount()
    with opened(volume / "file", os.O_RDONLY | os.O_DIRECT) as file:
        assert (os.fstat(file).st_size, os.pread(file, 1, size - 1)) == (size, b"z")


def test_times_have_64_bit_seconds(volume):
    (volume / "file").touch()
    times = (-(2**62) * 10**9 + 1, 2**62 * 10**9 + 999_999_999)
    os.utime(volume / "file", ns=times)
    volume.remount()
    status = (volume / "file").stat()
    assert (status.st_atime_ns, status.st_mtime_ns) == times


def test_the_longest_xattr_name_takes_the_longest_value(volume):
    name, value = "user.".ljust(255, "n"), os.urandom(64 * KIB)
    os.setxattr(volume.root, name, value)
    volume.remount()
    assert os.listxattr(volume.root) == [name] and os.getxattr(volume.root, name) == value


def acl_of(count):
    owner, user, group, mask, others, nobody = 1, 2, 4, 16, 32, 2**32 - 1
    users = [(user, 1000 + number) for number in range(count - 4)]
    entries = [(owner, nobody), *users, (group, nobody), (mask, nobody), (others, nobody)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", tag, 5, who) for tag, who in entries)


@pytest.mark.parametrize("name", ["system.posix_acl_access", "system.posix_acl_default"])
def test_an_acl_has_up_to_511_entries(volume, name):
    os.setxattr(volume.root, name, acl_of(511))
    with fails(errno.E2BIG):
        os.setxattr(volume.root, name, acl_of(512))
    volume.remount()
    assert os.getxattr(volume.root, name) == acl_of(511)


def test_a_stripe_group_has_up_to_4096_members(volume):
    names = [str(number) for number in range(4097)]
    stripe = ["platterfs", "stripe", "--unit=4K", "--size=8K"]
    assert "4096" in run(*stripe, *names, cwd=volume.root, check=False).stderr
    run(*stripe, *names[:4096], cwd=volume.root)
    first, last = (run_json("platterfs", "frag", "--json", "--verbose", volume / name) for name in ("0", "4095"))
    assert last["files"][0]["runs"][0]["physical"] - first["files"][0]["runs"][0]["physical"] == 4095 * 4 * KIB


def test_a_stripe_unit_has_up_to_a_gibibyte(workshop):
    volume = workshop.volume(size=8 * GIB)
    paths = [volume / "a", volume / "b"]
    assert "--unit" in run("platterfs", "stripe", f"--unit={GIB + 4 * KIB}", *paths, check=False).stderr
    run("platterfs", "stripe", "--unit=1G", "--size=2G", *paths)
    volume.remount()
    assert run_json("platterfs", "layout", "--json", paths[0])["stripe_unit"] == "1G"
    assert all(path.stat().st_blocks * 512 == 2 * GIB for path in paths)


def test_4096_requests_are_served_at_once_and_the_others_wait_their_turn(workshop):
    volume = workshop.volume("emulated", options="commit=600")
    threads = Path(f"/proc/{volume.pid}/task")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        files = [stack.enter_context(opened(volume / str(number))) for number in range(4200)]
        pool = stack.enter_context(ThreadPoolExecutor(len(files)))
        (volume / "unsynced").touch()
        with stalled(workshop):
            syncs = [pool.submit(os.fsync, file) for file in files]
            wait_until(lambda: len(os.listdir(threads)) > 4096, "a thread for each request")
            time.sleep(0.3)
            assert len(os.listdir(threads)) < 4096 + 32  # Some threads serve no requests.
        for sync in syncs:
            sync.result()
