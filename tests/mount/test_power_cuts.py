"""Every way of asking for a synchronous write, on a disk that then loses its power."""

import errno
import itertools
import os
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from harness import KIB, MIB, run, run_json, wait_until, write_synced
from syscalls import AsyncWriter, aligned, fallocate, mapped, opened

BLOCK = 4 * KIB
KEEP_SIZE, PUNCH_HOLE = 1, 2
DIRECT = os.O_WRONLY | os.O_DIRECT
# The mount's options, the flags of open(2), and those of the write.
WAYS = {
    "O_SYNC": ("", os.O_SYNC, 0),
    "O_DSYNC": ("", os.O_DSYNC, 0),
    "RWF_SYNC": ("", 0, os.RWF_SYNC),
    "RWF_DSYNC": ("", 0, os.RWF_DSYNC),
    "mount": ("sync", 0, 0),
}


def volume_with_file(workshop, size, options=""):
    """Nothing reaches its disk unless somebody asks."""
    volume = workshop.volume("emulated", options=f"commit=600,{options}")
    write_synced(volume / "file", b"o" * size)
    volume.disk.tell("volatile 1")
    return volume


def recover(volume):
    volume.kill()
    volume.disk.tell("power on")
    volume.fsck()
    volume.mount()


def file_after_a_cut(volume):
    volume.disk.tell("cut")
    recover(volume)
    return (volume / "file").read_bytes()


@pytest.mark.parametrize("first", [0, 50], ids=["overwrite", "append"])
@pytest.mark.parametrize("way", WAYS)
def test_an_asynchronous_direct_write_is_synchronous_when_asked(workshop, way, first):
    options, open_flags, write_flags = WAYS[way]
    volume = volume_with_file(workshop, 50 * BLOCK, options)
    pieces = {index * BLOCK: b"n" * BLOCK for index in range(first, first + 50)}
    with opened(volume / "file", DIRECT | open_flags) as file, AsyncWriter() as writer:
        assert writer.write(file, pieces, write_flags) == dict.fromkeys(pieces, BLOCK)
    assert file_after_a_cut(volume) == b"o" * first * BLOCK + b"n" * 50 * BLOCK


@pytest.mark.parametrize("size", ["4k", "4m"])
@pytest.mark.parametrize("direct", [0, 1])
def test_a_write_through_io_uring_is_synchronous_when_asked(workshop, direct, size):
    volume = volume_with_file(workshop, 8 * MIB)
    job = f"--ioengine=io_uring --direct={direct} --sync=dsync --iodepth=32 --rw=randwrite --bs={size} --size=8m"
    run("fio", "--name=job", f"--filename={volume / 'file'}", "--buffer_pattern=0x6e", *job.split())
    assert file_after_a_cut(volume).count(b"n") == 8 * MIB


@pytest.mark.parametrize("way", ["O_DSYNC", "mount"])
@pytest.mark.parametrize("change", ["punch", "truncate"])
def test_removing_data_is_synchronous_when_writes_are(workshop, way, change):
    options, open_flags, _ = WAYS[way]
    volume = volume_with_file(workshop, 2 * BLOCK, options)
    with opened(volume / "file", os.O_WRONLY | open_flags) as file:
        if change == "punch":
            fallocate(file, PUNCH_HOLE | KEEP_SIZE, BLOCK, BLOCK)
        else:
            os.ftruncate(file, BLOCK)
    assert file_after_a_cut(volume).rstrip(b"\0") == b"o" * BLOCK


@pytest.mark.parametrize("size, offset", [(BLOCK, 0), (MIB, 0), (16 * MIB, 0), (16 * MIB, 16 * MIB)])
def test_a_blocking_direct_write_flushes_no_more_than_with_fdatasync(workshop, size, offset):
    def flushes(flag):
        volume = volume_with_file(workshop, 16 * MIB)
        volume.disk.tell("timing on")
        volume.disk.tell("reset")
        with opened(volume / "file", DIRECT | flag) as file:
            assert os.pwrite(file, aligned(b"n" * size), offset) == size
            if not flag:
                os.fdatasync(file)
        count = volume.disk.stats()["flushes"]
        volume.disk.tell("timing off")
        return count

    # Writeback starts while a long write still arrives, so its count varies. On a busy machine it can arrive slowly.
    limit = flushes(0) + (2 if size > MIB else 0)
    assert any(0 < flushes(os.O_DSYNC) <= limit for _ in range(5))


def test_each_synchronous_write_that_is_lost_fails(workshop):
    volume = volume_with_file(workshop, 8 * MIB)
    (report,) = run_json("platterfs", "frag", "--json", "--verbose", volume / "file")["files"]
    (piece,) = report["runs"]
    # With room to spare the writes would go elsewhere.
    space = os.statvfs(volume.root)
    run("fallocate", "-l", space.f_bavail * space.f_frsize, volume / "filler")
    run("dd", "if=/dev/zero", f"of={volume / 'rest'}", "bs=64K", check=False)
    run("sync", volume / "rest")
    volume.disk.tell(f"bad {piece['physical']} {piece['length']}")
    pieces = dict.fromkeys(range(0, 8 * MIB, MIB), b"n" * MIB)
    with opened(volume / "file", DIRECT | os.O_DSYNC) as file, AsyncWriter() as writer:
        assert writer.write(file, pieces) == dict.fromkeys(pieces, -errno.EIO)
    volume.disk.tell("bad 0 0")
    (volume / "file").unlink()


BLOCKS = 1024


def block(index, version):
    return struct.pack("<II", index, version) * (BLOCK // 8)


def scribble(write, seed, acknowledged):
    """Gives runs of blocks ever newer versions, until `write` fails to make them durable."""
    generator = random.Random(seed)
    with suppress(OSError):
        for version in itertools.count(max(acknowledged) + 1):
            length = generator.choice([1, 1, 3, 32])
            starts = generator.sample(range(0, BLOCKS, 32), generator.choice([1, 8]))
            write({at * BLOCK: b"".join(block(at + n, version) for n in range(length)) for at in starts})
            for at in starts:
                acknowledged[at : at + length] = [version] * length


def scribble_asynchronously(path, *rest):
    def write(pieces):
        if writer.write(file, pieces) != {offset: len(data) for offset, data in pieces.items()}:
            raise OSError

    with opened(path, DIRECT | os.O_DSYNC) as file, AsyncWriter() as writer:
        scribble(write, *rest)


def scribble_on_a_mapping(path, *rest):
    def write(pieces):
        for offset, data in pieces.items():
            mapping.store(offset, data)
        mapping.sync()

    with mapped(path) as mapping:
        scribble(write, *rest)


@pytest.mark.parametrize("disks", [1, 3])
def test_acknowledged_asynchronous_and_mapped_writes_survive_a_cut_at_any_time(workshop, disks):
    volume = workshop.volume("emulated", disks=disks, options="commit=600")
    writers = {"direct": scribble_asynchronously, "mapped": scribble_on_a_mapping}
    acknowledged = {name: [0] * BLOCKS for name in writers}
    for name in writers:
        write_synced(volume / name, b"".join(block(index, 0) for index in range(BLOCKS // 2)))
        with opened(volume / name) as file:
            os.ftruncate(file, BLOCKS * BLOCK)
            os.fsync(file)
    for seed in range(1, 7):
        for disk in volume.disks:
            disk.tell(f"volatile {seed}")
        (volume / "mapped").read_bytes()  # A page fault that met the dead disk would be a SIGBUS.
        goals = {name: max(versions) + 5 * seed for name, versions in acknowledged.items()}
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(writers[name], volume / name, seed, acknowledged[name]) for name in writers]
            try:
                wait_until(lambda goals=goals: all(max(acknowledged[n]) >= goals[n] for n in goals), "the writers")
            finally:
                for disk in volume.disks:
                    disk.tell("cut at flush" if seed % 2 and disks == 1 else "cut")
        for job in jobs:
            job.result()
        volume.kill()
        for disk in volume.disks:
            disk.tell("power on")
        recover(volume)
        for name, versions in acknowledged.items():
            data, latest = (volume / name).read_bytes(), max(versions) + 1
            for index, version in enumerate(versions):
                found = data[index * BLOCK : (index + 1) * BLOCK]
                kept = block(index, version) if version or index < BLOCKS // 2 else bytes(BLOCK)
                assert found in (kept, block(index, latest)), f"seed {seed}: block {index} of {name}"
                versions[index] = version if found == kept else latest
