"""Bad blocks under the metadata of a lone disk, as the programs meet them."""

import os

import pytest
from test_damage import BLOCK, destroy, dump

from fixtures import manifest
from harness import MIB, run, write_synced


def log_start(volume):
    label = dump(volume, "label")[0]
    return 16 + 2 * int(label["slot_blocks"])


def block_of(volume, what):
    if what == "node":
        return int(dump(volume, "node", "--nodes")[0]["at"].split(":")[1])
    if what == "log":
        return log_start(volume) + int(dump(volume, "slot")[0]["log_block"])
    return {"label": 0, "stamp": 1, "slot": 16}[what]


@pytest.mark.parametrize("what", ["label", "stamp", "slot", "log", "node"])
def test_one_bad_block_costs_nothing_and_is_counted(workshop, what):
    volume = workshop.volume("emulated", 256 * MIB)
    write_synced(volume / "old", b"old")
    volume.unmount()
    volume.disk.tell(f"bad {block_of(volume, what) * BLOCK} {BLOCK}")
    volume.mount("ro")
    assert (volume / "old").read_bytes() == b"old"
    volume.remount("rw")
    write_synced(volume / "new", b"new")
    volume.remount()
    assert (volume / "new").read_bytes() == b"new"
    assert run("platterfs", "status", volume.root, check=False).returncode == 3


def test_syncs_that_a_zeroed_sector_cuts_off_are_reported(volume):
    volume.unmount()
    first = block_of(volume, "log")
    volume.mount()
    for number in range(10):
        write_synced(volume / str(number), b"data")
    volume.kill()
    with open(volume.disk, "r+b") as disk:
        os.pwrite(disk.fileno(), bytes(512), (first + 1) * BLOCK)
    refusal = volume.mount(check=False)
    assert refusal.returncode and "are lost" in refusal.stderr and "-o ro" in refusal.stderr
    assert "are lost" in volume.mount("ro").stderr
    assert os.listdir(volume.root) == ["0"]
    volume.unmount()
    assert volume.fsck("-p", check=False).returncode == 4
    repair = volume.fsck("-y", check=False)
    assert repair.returncode == 1 and "are lost" in repair.stdout
    volume.mount("rw")
    assert (volume / "0").read_bytes() == b"data"


def test_a_lone_disk_of_version_1_gets_a_second_copy_of_its_tree(workshop):
    images, files = manifest.load("v1-clean", workshop.new_folder())
    volume = workshop.adopt(*images)
    volume.mount("noatime")
    assert manifest.describe(volume.root) == files
    volume.unmount()
    for node in dump(volume, "node", "--nodes"):
        destroy(volume, node["at"])
    volume.mount("ro")
    assert manifest.describe(volume.root) == files
    volume.unmount()
    assert volume.fsck("-p", "-f", check=False).returncode == 1
