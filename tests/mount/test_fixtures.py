"""Volumes that earlier releases wrote still open, with every byte and attribute."""

import pytest

from fixtures import manifest
from harness import run, run_json

# What each must hold to be worth keeping, as platterfs dump prints it.
FEATURES = {
    "v1-clean": ["levels=2", "clean=1", "unwritten=1"],
    "v1-log": ["clean=0", "put inline", "put orphan", "delete type"],
    "v1-striped": ["chunk=5 stride=15"],
    "v1-disks": ["mirrors=0,1", "start=0:", "start=1:", "start=2:", "chunk=5 stride=10"],
    "v1-changed": ["mirrors=2,1", "state=unused", "state=lost"],
    "v2-clean": ["version=2", "levels=2", "clean=1", "twin=", "learning id"],
    "v2-log": ["version=2", "clean=0", "put inline", "put orphan", "delete type"],
    "v2-copies": ["clean=1", "class=1", "mirrors=0,1,3", "copy=1", "copy=2", "copy=3"],
    "v2-copies-log": ["clean=0", "class=1", "copy=3", "put intent", "put inline"],
    "v3-clean": ["version=3", "levels=2", "clean=1", "summary id"],
    "v3-log": ["version=3", "clean=0", "put inline", "put orphan", "delete type"],
    "v3-kept": ["version=3", "clean=1", "class=1", "copy=3", "catalogue id", "past id", "expiry id", "shared_blocks="],
    "v3-copies-log": ["version=3", "clean=0", "class=1", "copy=3", "put intent", "put inline"],
}


def test_only_a_recursive_change_lowers_copies_that_an_older_volume_may_have_been_given(workshop):
    volume = workshop.adopt(*manifest.load("v2-copies", workshop.new_folder())[0])
    volume.mount()

    def numbers():
        run("platterfs", "protect", volume.root, check=False)
        return [row["copies"] for row in run_json("platterfs", "layout", "-r", "--json", volume.root)]

    before = numbers()
    advice = run("platterfs", "layout", volume.root, "copies=1").stdout
    assert numbers() == ["1", *before[1:]] and "2" in before[1:]
    run("chattr", "-ia", volume / "copies-3", volume / "copies-1")
    run("bash", "-c", advice.split("To lower everything: ")[1])
    assert set(numbers()) == {"1"}


@pytest.mark.parametrize("name", sorted(FEATURES))
def test_a_fixture_reads_as_it_was_written(workshop, name):
    images, files = manifest.load(name, workshop.new_folder())
    structures = run("platterfs", "dump", "--items", "--log", *images).stdout
    assert [feature for feature in FEATURES[name] if feature not in structures] == []
    volume = workshop.adopt(*images)
    for options in ("ro", "noatime", "ro"):
        volume.fsck()
        volume.mount(options)
        assert manifest.describe(volume.root) == files
        assert run_json("platterfs", "scrub", "--json", volume.root)["data_bytes"] > 0
        volume.unmount()
