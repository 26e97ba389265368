"""Dirty pages of shared mappings, of which only the kernel knows."""

import errno
import os
import random
import signal
import subprocess
import sys
import tarfile
import time

import pytest

from harness import GIB, KIB, MIB, has_ended, run, wait_until
from syscalls import Mapping, fallocate, mapped, opened

BLOCK = 4 * KIB
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 2, 16
LONG_AGO = 10**18


@pytest.fixture
def volume(workshop):
    """With relatime, opening a file may write its dirty pages back, and so hide a fault."""
    return workshop.volume(options="noatime")


def data_runs(file):
    runs, offset = [], 0
    while True:
        try:
            start = os.lseek(file, offset, os.SEEK_DATA)
        except OSError as error:
            assert error.errno == errno.ENXIO
            return runs
        offset = os.lseek(file, start, os.SEEK_HOLE)
        assert offset > start
        runs.append((start, offset))


def copy_with_cp(source, scratch):
    run("cp", source, scratch / "copy")
    return (scratch / "copy").read_bytes()


def copy_with_tar(source, scratch):
    run("tar", "--create", "--sparse", "--file", scratch / "tar", "--directory", source.parent, source.name)
    with tarfile.open(scratch / "tar") as archive:
        return archive.extractfile(source.name).read()


def copy_with_copy_file_range(source, _):
    with opened(source, os.O_RDONLY) as original, opened(source.with_name("copy")) as copy:
        while os.copy_file_range(original, copy, GIB):
            pass
    return source.with_name("copy").read_bytes()


@pytest.mark.parametrize("copy", [copy_with_cp, copy_with_tar, copy_with_copy_file_range])
@pytest.mark.parametrize("preallocated", [False, True])
def test_a_copy_has_what_was_stored(volume, scratch, copy, preallocated):
    data = random.Random(1).randbytes(MIB) + bytes(2 * MIB) + random.Random(2).randbytes(MIB)
    if preallocated:
        run("fallocate", "--length", 2 * MIB, volume / "file")
    with mapped(volume / "file", len(data)) as mapping:
        assert os.stat(volume / "file").st_size == len(data)  # so that the kernel has attributes to go stale
        mapping.store(0, data[:MIB])
        mapping.store(3 * MIB, data[3 * MIB :])
        assert copy(volume / "file", scratch) == data


@pytest.mark.parametrize("cached", [False, True])
def test_seeking_finds_exactly_the_pages_that_were_stored_to(volume, cached):
    run("truncate", "--size", 8 * MIB + 100, volume / "file")
    if cached:  # Then no store causes a request.
        (volume / "file").read_bytes()
    runs = [(0, BLOCK), (2 * BLOCK, 5 * BLOCK), (3 * MIB, 4 * MIB), (8 * MIB, 8 * MIB + 100)]
    with opened(volume / "file") as file, Mapping(file) as mapping:
        assert (data_runs(file), os.fstat(file).st_blocks) == ([], 0)
        for start, end in runs:
            mapping.store(start, b"x" * (end - start))
        assert data_runs(file) == runs
        assert os.fstat(file).st_blocks > 0
        assert os.lseek(file, 2 * BLOCK + 1, os.SEEK_DATA) == 2 * BLOCK + 1
        assert os.lseek(file, BLOCK + 1, os.SEEK_HOLE) == BLOCK + 1


def test_no_store_is_missed_among_many_scattered_ones(volume):
    offsets = random.Random(1).sample(range(0, GIB, BLOCK), 200)
    with opened(volume / "file") as file:
        os.ftruncate(file, GIB)
        with Mapping(file) as mapping:
            for offset in offsets:
                mapping.store(offset, b"x")
            runs = data_runs(file)
        assert all(any(start <= offset < end for start, end in runs) for offset in offsets)


@pytest.mark.parametrize("seed", range(4))
def test_whatever_happens_a_hole_holds_only_zeros(volume, seed):
    generator, path, size = random.Random(seed), volume / "file", 4 * MIB + 100
    expected = bytearray(size)
    for _ in range(10):
        with opened(path) as file:
            os.ftruncate(file, size)
            with Mapping(file) as mapping:
                for _ in range(30):
                    start = generator.randrange(size)
                    length = min(generator.choice([1, BLOCK, 100_000]), size - start)
                    action = generator.choice(["store", "store", "write", "read", "punch", "truncate", "evict", "open"])
                    if action in ("store", "write"):
                        expected[start : start + length] = data = b"x" * length
                        mapping.store(start, data) if action == "store" else os.pwrite(file, data, start)
                    elif action == "read":
                        assert os.pread(file, length, start) == expected[start : start + length]
                    elif action == "punch":
                        fallocate(file, PUNCH_HOLE | KEEP_SIZE, start, 10 * length)
                        expected[start : start + 10 * length] = bytes(min(10 * length, size - start))
                    elif action == "truncate":
                        os.ftruncate(file, start)
                        os.ftruncate(file, size)
                        expected[start:] = bytes(size - start)
                    elif action == "evict":
                        os.posix_fadvise(file, start, 0, os.POSIX_FADV_DONTNEED)
                    else:
                        os.close(os.open(path, os.O_RDONLY))
                    stored = expected.count(b"x")
                    assert sum(expected.count(b"x", *run) for run in data_runs(file)) == stored
                    assert os.fstat(file).st_blocks or not stored


def test_holes_that_were_only_read_stay_holes(volume):
    with opened(volume / "file") as file:
        os.ftruncate(file, 4 * MIB)
        assert os.pread(file, 4 * MIB, 0) == bytes(4 * MIB)
        assert (data_runs(file), os.fstat(file).st_blocks) == ([], 0)
        os.pwrite(file, b"x" * MIB, MIB)
        fallocate(file, PUNCH_HOLE | KEEP_SIZE, MIB + BLOCK, 2 * MIB)
        assert data_runs(file) == [(MIB, MIB + BLOCK)]
        os.ftruncate(file, 0)
        os.ftruncate(file, 4 * MIB)
        assert (data_runs(file), os.fstat(file).st_blocks) == ([], 0)


@pytest.mark.parametrize("mode", [0, PUNCH_HOLE | KEEP_SIZE, ZERO_RANGE])
def test_fallocate_comes_after_earlier_stores(volume, mode):
    expected = bytearray(b"x" * 8 * BLOCK)
    with opened(volume / "file") as file:
        os.ftruncate(file, len(expected))
        with Mapping(file) as mapping:
            mapping.store(0, bytes(expected))
            fallocate(file, mode, 100, 3 * BLOCK)
            assert data_runs(file) == ([(0, BLOCK), (3 * BLOCK, 8 * BLOCK)] if mode else [(0, 8 * BLOCK)])
    if mode:
        expected[100 : 100 + 3 * BLOCK] = bytes(3 * BLOCK)
    volume.remount()
    assert (volume / "file").read_bytes() == expected


def test_the_defragmenter_loses_no_store(volume):
    with opened(volume / "file") as file, opened(volume / "other") as other:
        for offset in reversed(range(0, 4 * MIB, 256 * KIB)):
            for each in (file, other):
                os.pwrite(each, b"o" * 256 * KIB, offset)
                os.fsync(each)
    with mapped(volume / "file") as mapping:
        mapping.store(MIB, b"n" * MIB)
        run("platterfs", "defrag", volume.root)
    volume.remount()
    assert (volume / "file").read_bytes() == b"o" * MIB + b"n" * MIB + b"o" * 2 * MIB


@pytest.mark.parametrize("contents", [b"", b"o" * MIB], ids=["hole", "data"])
@pytest.mark.parametrize("later_store", [False, True])
def test_an_mtime_that_was_set_yields_only_to_later_stores(volume, contents, later_store):
    path = volume / "file"
    path.write_bytes(contents)
    with mapped(path, 8 * MIB + 100) as mapping:
        for offset in (0, 100 * BLOCK, 1234 * BLOCK, 8 * MIB):
            mapping.store(offset, b"early")
        os.utime(path, ns=(LONG_AGO, LONG_AGO))
        if later_store:
            mapping.store(100 * BLOCK, b"later")
    volume.remount()
    assert (os.stat(path).st_mtime_ns == LONG_AGO) != later_store
    assert path.read_bytes().count(b"early") == 4 - later_store


def test_a_write_after_an_mtime_was_set_is_not_undone_by_writeback(volume):
    with opened(volume / "file") as file:
        os.ftruncate(file, MIB)
        with Mapping(file) as mapping:
            mapping.store(0, b"early")
            os.utime(file, ns=(LONG_AGO, LONG_AGO))
            os.pwrite(file, b"later", 100 * BLOCK)
    volume.remount()
    assert os.stat(volume / "file").st_mtime_ns > LONG_AGO


def test_stores_that_a_full_volume_cannot_take_are_reported_and_unreadable(workshop):
    volume, size = workshop.volume(size=64 * MIB, mount=False), 96 * MIB
    with volume.in_foreground() as daemon:
        with mapped(volume / "sparse", size) as mapping:
            mapping.store(0, b"x" * size)
        with opened(volume / "sparse", os.O_RDONLY) as file, pytest.raises(OSError):
            os.fsync(file)
    assert "/sparse" in daemon.log
    volume.mount()
    lost = 0
    with opened(volume / "sparse", os.O_RDONLY | os.O_DIRECT) as file:
        assert data_runs(file) == [(0, size)]  # or cp would copy zeros
        for offset in range(0, size, BLOCK):
            try:
                assert os.pread(file, BLOCK, offset) == b"x" * BLOCK
            except OSError as error:
                assert error.errno == errno.EIO
                lost += BLOCK
    assert size - 64 * MIB <= lost < size


@pytest.mark.parametrize("flag", ["i", "a"])
def test_a_store_cannot_harm_a_protected_file(volume, flag):
    (volume / "file").write_bytes(b"o" * MIB)
    with mapped(volume / "file", 2 * MIB) as mapping:
        run("chattr", f"+{flag}", volume / "file")
        mapping.store(0, b"n" * 2 * MIB)
        with pytest.raises(OSError):
            mapping.sync()
    volume.remount()
    assert (volume / "file").read_bytes() == b"o" * MIB + bytes(MIB)


def test_a_signal_waits_for_queued_pages_however_long_the_disk_takes(workshop, volume):
    """The disk is an image on another volume, whose daemon can be stopped."""
    run("truncate", "--size", 256 * MIB, volume / "image")
    inner = workshop.volume(disks=[volume / "image"], options="cache=4M")
    offsets = range(0, 32 * MIB, 2 * BLOCK)  # more writes than the cache takes and the kernel sends at once
    with mapped(inner / "file", 32 * MIB) as mapping:
        for offset in offsets:
            mapping.store(offset, b"x")
        os.kill(volume.pid, signal.SIGSTOP)
        try:
            os.kill(inner.pid, signal.SIGTERM)
            time.sleep(32)
        finally:
            os.kill(volume.pid, signal.SIGCONT)
        wait_until(lambda: all(map(has_ended, inner.daemons)), "the daemon to end")
    inner.mount()
    assert (inner / "file").read_bytes().count(b"x") == len(offsets)


# Each ignores errors, and goes on until it is killed.
BUSY = """
import contextlib, itertools, mmap, os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_DIRECT)
mapping, buffer = mmap.mmap(file, 0), mmap.mmap(-1, 1 << 20)
print(flush=True)
for turn in itertools.count():
    with contextlib.suppress(OSError):
        {}
"""
LOADS = ["os.pwrite(file, buffer, 0)", "os.statvfs(file)", "mapping[turn * 8192 % len(mapping)] = turn % 256"]


def test_busy_programs_cannot_keep_a_signalled_daemon_alive(workshop):
    volume = workshop.volume("emulated", options="cache=4M")
    programs = []
    try:
        for number, load in enumerate(LOADS * 4):
            (volume / str(number)).write_bytes(b"o" * 4 * MIB)
            command = [sys.executable, "-c", BUSY.format(load), volume / str(number)]
            programs.append(subprocess.Popen(command, stdout=subprocess.PIPE))
            programs[-1].stdout.readline()
        volume.disk.tell("timing on")
        os.kill(volume.pid, signal.SIGTERM)
        wait_until(lambda: all(map(has_ended, volume.daemons)), "the daemon to end", 25)
    finally:
        volume.disk.tell("timing off")
        for program in programs:
            program.kill()
            program.communicate()
    assert not volume.mounted
