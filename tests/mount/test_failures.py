"""A daemon that is killed, and a disk that fails under it."""

import errno
import itertools
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import KIB, MIB, has_ended, run, run_json, wait_until, write_synced


def contents(name):
    generator = random.Random(name)
    return generator.randbytes(generator.choice([1, 1000, 4 * KIB, 70_000, MIB + 1]))


def write_until_failure(folder, prefix, acknowledged):
    """Makes files and appends their names to a journal, noting each once both are synced."""
    try:
        with open(folder / f"{prefix}.journal", "ab", buffering=0) as journal:
            for number in itertools.count():
                name = f"{prefix}.{number}"
                write_synced(folder / name, contents(name))
                journal.write(f"{name}\n".encode())
                os.fdatasync(journal.fileno())
                acknowledged.append(name)
    except OSError as error:
        return error.errno


def interrupt_writers(volume, round_name, interruption):
    """Returns the names that were synced, and the errors that stopped the writers."""
    acknowledged = []
    folder = volume / "written"  # The bare mount point lacks it, so the writers stop when the mount goes.
    folder.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write_until_failure, folder, f"{round_name}-{n}", acknowledged) for n in range(3)]
        try:
            wait_until(lambda: len(acknowledged) >= 30, "the writers")
        finally:
            interruption()
    return acknowledged, {writer.result() for writer in writers}


def assert_kept(volume, names):
    for name in names:
        path = volume / "written" / name
        assert path.read_bytes() == contents(name), name
        assert name in path.with_suffix(".journal").read_text().split()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
@pytest.mark.parametrize("kind, disks", [("image", 1), ("loop", 1), ("loop4k", 3)])
def test_killing_the_daemon_loses_nothing_synced(workshop, kind, disks, stop):
    volume = workshop.volume(kind, disks=disks)
    synced = []

    def end_daemon():
        pid = volume.pid
        os.kill(pid, stop)
        wait_until(lambda: has_ended(pid), "the daemon to end")

    for round_name in "abc":
        synced += interrupt_writers(volume, round_name, end_daemon)[0]
        volume.kill()
        volume.fsck()
        volume.mount()
        assert_kept(volume, synced)


def test_unsynced_data_is_durable_after_the_commit_interval(workshop):
    volume = workshop.volume("emulated", options="commit=1")
    volume.disk.tell("volatile 1")
    (volume / "file").write_bytes(b"unsynced" * 10_000)
    run("sleep", 3)
    volume.disk.tell("cut")
    volume.kill()
    volume.disk.tell("power on")
    volume.mount()
    assert (volume / "file").read_bytes() == b"unsynced" * 10_000


def test_a_dead_disk_gives_errors_and_can_be_unmounted(workshop):
    volume = workshop.volume("emulated")
    write_synced(volume / "cold", b"c" * MIB)
    volume.remount()
    volume.disk.tell("volatile 2")
    synced, errors = interrupt_writers(volume, "a", lambda: volume.disk.tell("cut"))
    assert errors <= {errno.EIO, errno.EROFS}
    with pytest.raises(OSError) as failure:
        (volume / "cold").read_bytes()
    assert failure.value.errno == errno.EIO
    with pytest.raises(OSError):
        write_synced(volume / "late", b"late")
    volume.unmount()
    volume.disk.tell("power on")
    volume.fsck()
    volume.mount()
    assert_kept(volume, synced)


def test_a_bad_sector_costs_only_the_data_on_it(workshop):
    volume = workshop.volume("emulated")
    data, lost = random.Random(1).randbytes(8 * MIB), 3 * MIB + 8 * KIB
    write_synced(volume / "file", data)
    (report,) = run_json("platterfs", "frag", "--json", "--verbose", volume / "file")["files"]
    (piece,) = (piece for piece in report["runs"] if 0 <= lost - piece["logical"] < piece["length"])
    volume.remount()
    volume.disk.tell(f"bad {piece['physical'] + lost - piece['logical']} 4096")
    with open(volume / "file", "rb", buffering=0) as file:
        for offset in range(0, len(data), 4 * KIB):
            if offset != lost:
                assert os.pread(file.fileno(), 4 * KIB, offset) == data[offset : offset + 4 * KIB]
        with pytest.raises(OSError) as failure:
            os.pread(file.fileno(), 4 * KIB, lost)
        assert failure.value.errno == errno.EIO
    write_synced(volume / "other", b"the volume still takes writes")
    volume.disk.tell("bad 0 0")


@pytest.mark.parametrize("member", [0, 2], ids=["with metadata", "without"])
def test_a_pool_goes_on_without_a_dead_disk_and_takes_it_back(workshop, member):
    volume = workshop.volume("emulated", disks=3)
    victim = volume.disks[member]

    def devices(field):
        return [row[field] for row in run_json("platterfs", "device", "list", "--json", volume.root)["devices"]]

    (volume / "pinned").mkdir()
    run("platterfs", "layout", volume / "pinned", f"device={member}")
    write_synced(volume / "pinned/old", b"o" * MIB)
    volume.remount()
    victim.tell("volatile 2")
    victim.tell("cut")
    names = [f"pinned/{number}" for number in range(24)]
    for name in names:
        write_synced(volume / name, contents(name))
    with pytest.raises(OSError) as failure:
        (volume / "pinned/old").read_bytes()
    assert failure.value.errno == errno.EIO
    assert devices("state")[member] == "failed"
    wait_until(lambda: devices("metadata") == [number != member for number in range(3)], "a new mirror")

    victim.tell("power on")
    run("platterfs", "device", "add", volume.root, victim)
    assert devices("state") == ["active"] * 3
    assert (volume / "pinned/old").read_bytes() == b"o" * MIB
    volume.remount()
    for name in names:
        assert (volume / name).read_bytes() == contents(name)


def test_a_missing_disk_is_added_back_with_its_files(workshop):
    volume = workshop.volume(disks=2)
    run("platterfs", "layout", volume.root, "device=1")
    write_synced(volume / "old", b"o" * MIB)
    away = volume.disks.pop()
    volume.unmount()
    hidden = workshop.new_folder() / "hidden"
    os.rename(away, hidden)
    volume.mount("degraded")
    write_synced(volume / "new", b"n" * MIB)
    os.rename(hidden, away)
    volume.disks.append(away)
    run("platterfs", "device", "add", volume.root, away)
    assert (volume / "old").read_bytes() == b"o" * MIB
    volume.remount("")
    assert (volume / "new").read_bytes() == b"n" * MIB
