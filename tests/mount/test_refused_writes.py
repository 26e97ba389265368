"""Writes that fail for lack of room, in the volume or beneath it."""

import errno
import itertools
import mmap
import os

import pytest

from harness import KIB, MIB, run, run_json, write_synced


def fill(path, chunk):
    with open(path, "wb", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        file.writelines(itertools.repeat(bytes(chunk)))


@pytest.mark.parametrize("cached", [True, False])
def test_the_bytes_of_a_refused_write_never_show(workshop, cached):
    volume = workshop.volume("image", 64 * MIB, options="noatime")
    write_synced(volume / "sparse", b"start")
    os.truncate(volume / "sparse", MIB)
    fill(volume / "large", 64 * KIB)
    fill(volume / "small", 4 * KIB)
    descriptor = os.open(volume / "sparse", os.O_RDWR)
    try:
        if cached:
            os.pread(descriptor, MIB, 0)
        else:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        for offset, length in [
            (10410, 90),
            (64 * KIB, 4 * KIB),
            (200_000, 20_000),
            (512 * KIB, 100),
            (601 * KIB, 3 * KIB),
        ]:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                os.pwrite(descriptor, b"X" * length, offset)
            assert os.pread(descriptor, length, offset) == bytes(length)
        written = os.pwrite(descriptor, b"Y" * 9000, 2000)
        assert written == 4 * KIB - 2000
        assert os.pread(descriptor, 9000, 2000) == b"Y" * written + bytes(9000 - written)
    finally:
        os.close(descriptor)


def test_a_refused_write_over_a_page_that_was_stored_to_does_not_hang_the_volume(workshop):
    """To drop the refused bytes the kernel first writes that page back, and waits for the daemon's answer."""
    volume = workshop.volume("image", 64 * MIB, options="noatime")
    with open(volume / "sparse", "w+b", buffering=0) as file:
        os.pwrite(file.fileno(), bytes(4 * KIB), 4 * KIB)
        os.fsync(file.fileno())
        fill(volume / "large", 64 * KIB)
        fill(volume / "small", 4 * KIB)
        with mmap.mmap(file.fileno(), 8 * KIB) as mapping:
            for value in range(1, 20):
                mapping[8000] = value
                with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                    os.pwrite(file.fileno(), bytes(8000) + mapping[8000:], 0)
                assert os.pread(file.fileno(), 1, 8000)[0] == value


def test_storage_that_is_full_for_a_moment_retires_no_block(workshop):
    host = workshop.new_folder("host")
    run("mount", "-t", "tmpfs", "-o", "size=400M", "tmpfs", host)
    with open(host / "image", "wb") as image:
        image.truncate(1024 * MIB)
    volume = workshop.volume(disks=[host / "image"])
    volume.expect_clean = False
    write_synced(volume / "first", b"x")
    room = os.statvfs(host)
    run("fallocate", "-l", room.f_bavail * room.f_frsize - 2 * MIB, host / "filler")
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        write_synced(volume / "file", os.urandom(12 * MIB))
    (host / "filler").unlink()
    assert run_json("platterfs", "device", "list", "--json", volume.root)["devices"][0]["bad_bytes"] == 0
