"""What the owner of a failing disk sees and does, from the first error to a healthy pool."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from test_pools import SMALL, column, refused

from harness import MIB, marked_processes, run, run_json, wait_until, write_synced


def status(volume):
    result = run("platterfs", "status", volume.root, check=False)
    return result.returncode, result.stdout


def lose_member(workshop, member):
    """A pool whose member has died under it. That has the file "lost", and did not take the file "kept"."""
    volume = workshop.volume("emulated", size=SMALL, disks=3)
    run("platterfs", "layout", volume.root, f"device={member}")
    write_synced(volume / "lost", b"l" * MIB)
    volume.disks[member].tell("volatile 1")
    volume.disks[member].tell("cut")
    write_synced(volume / "kept", b"k" * 4 * MIB)
    return volume


@pytest.mark.parametrize("member", [0, 2], ids=["with metadata", "without"])
def test_status_follows_a_disk_that_dies_stays_away_and_comes_back(workshop, member):
    volume = lose_member(workshop, member)
    code, text = status(volume)
    assert code == 3 and "has failed" in text
    errors = column(volume, "write_errors")
    assert [count > 0 for count in errors] == [number == member for number in range(3)]

    volume.unmount()
    assert str(volume.disks[member]) in volume.mount(check=False).stderr and not volume.mounted
    volume.mount("degraded")
    code, text = status(volume)
    assert code == 3 and "is missing" in text and column(volume, "write_errors") == errors
    write_synced(volume / "new", b"n" * MIB)

    volume.disks[member].tell("power on")
    volume.remount("")
    code, text = status(volume)
    assert code == 3 and "has had errors" in text and column(volume, "state") == ["active"] * 3
    for name, size in [("lost", MIB), ("kept", 4 * MIB), ("new", MIB)]:
        assert (volume / name).read_bytes() == name[0].encode() * size
    run("platterfs", "status", "--reset-errors", volume.root)


def test_scrub_finds_no_damaged_metadata_on_a_failed_disk(workshop):
    volume = lose_member(workshop, 0)
    report = run("platterfs", "scrub", volume.root, check=False)
    assert report.returncode == 3 and "/lost" in report.stdout and "metadata (" not in report.stdout
    assert "Metadata is damaged" not in status(volume)[1]
    volume.disks[0].tell("power on")


def test_a_disk_that_comes_back_gets_the_label_that_it_missed(workshop):
    volume = lose_member(workshop, 0)
    run("platterfs", "label", volume.root, "renamed")
    volume.disks[0].tell("power on")
    for _ in range(2):
        volume.remount()
        assert run("platterfs", "label", volume.root).stdout == "renamed\n"


@pytest.mark.parametrize("state", ["failed", "missing"])
def test_replacing_a_dead_disk_with_the_last_copy_of_a_file_names_the_commands_that_do_it(workshop, state):
    volume, new = lose_member(workshop, 1), workshop.disk(size=SMALL)
    if state == "missing":
        volume.remount("degraded")
    advice = refused("device", "replace", volume.root, volume.disks[1], new)
    commands = re.findall("'(platterfs .*?)'", advice)
    listed, *_ = (run(*command.split(), check=False).stdout for command in commands)
    assert listed.split() == [str(volume / "lost")]
    (volume / "lost").unlink()
    volume.disks[1].tell("power on")
    volume.disks[1] = new
    volume.remount("")
    assert status(volume)[0] == 0 and sum(column(volume, "metadata")) == 2
    assert (volume / "kept").read_bytes() == b"k" * 4 * MIB


def spoil_a_mebibyte(workshop):
    volume = workshop.volume("emulated")
    write_synced(volume / "file", b"f" * 8 * MIB)
    (report,) = run_json("platterfs", "frag", "--json", "--verbose", volume / "file")["files"]
    (piece,) = report["runs"]
    volume.remount("noatime")
    (volume / "file").stat()
    for line in [f"bad {piece['physical'] + 4 * MIB} {MIB}", "timing on", "reset"]:
        volume.disk.tell(line)
    return volume


def read_command(volume, flags):
    return ["dd", f"if={volume / 'file'}", "of=/dev/null", "bs=1M", "skip=4", "count=1", *flags]


@pytest.mark.parametrize("flags", [[], ["iflag=direct"]], ids=["buffered", "direct"])
def test_one_read_into_a_bad_mebibyte_takes_few_commands(workshop, flags):
    volume = spoil_a_mebibyte(workshop)
    assert "Input/output error" in run(*read_command(volume, flags), check=False).stderr
    assert 1 <= volume.disk.stats()["reads"] <= 10
    volume.disk.tell("bad 0 0")


def test_a_direct_reader_can_be_killed_while_its_disk_takes_long(workshop):
    volume = spoil_a_mebibyte(workshop)
    (emulator,) = set(marked_processes(workshop.folder)) - {volume.pid}
    in_flight = Path("/sys/block", volume.disk.path.name, "inflight")
    os.kill(emulator, signal.SIGSTOP)
    reader = subprocess.Popen(read_command(volume, ["iflag=direct"]))
    try:
        wait_until(lambda: int(in_flight.read_text().split()[0]), "the read to reach the disk")
        assert status(volume)[0] == 0
        reader.terminate()
        assert reader.wait(15) == -signal.SIGTERM
    finally:
        os.kill(emulator, signal.SIGCONT)
        reader.wait()
    wait_until(lambda: column(volume, "read_errors") != [0], "the read to fail")
    volume.disk.tell("bad 0 0")
    assert (volume / "file").read_bytes() == b"f" * 8 * MIB
