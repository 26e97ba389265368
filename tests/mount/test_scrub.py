"""What platterfs scrub names, and how it stops and goes on."""

import os

import pytest
from test_damage import BLOCK, SMALL, address_in_file, contents, destroy

from harness import MIB, run, run_json, write_synced


@pytest.mark.parametrize(("options", "protected"), [("ro", False), ("checksums=off", False), ("", True)])
def test_scrub_names_the_files_that_had_no_checksum(workshop, options, protected):
    volume = workshop.volume(size=SMALL)
    for name in ("whole", "part\n"):
        write_synced(volume / name, contents(1, 2 * MIB))
    volume.remount("checksums=off")
    with open(volume / "part\n", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), contents(2, 20 * BLOCK), MIB - BLOCK)
    inode = (volume / "part\n").stat().st_ino
    volume.remount("ro")
    text = run("platterfs", "scrub", volume.root).stdout
    assert f"/part\\x0a (inode {inode}) could not be verified: {20 * BLOCK} bytes" in text and "whole" not in text

    volume.remount(options)
    ranges = [{"offset": MIB - BLOCK, "length": 20 * BLOCK, "protected": protected}]
    expected = [{"inode": inode, "path": "/part\n", "ranges": ranges}]
    report = run_json("platterfs", "scrub", "--json", volume.root)
    assert (report["unverified"], report["files"]) == (expected, [])
    assert report["protected_bytes" if protected else "unprotected_bytes"] == 20 * BLOCK
    assert run_json("platterfs", "scrub", "--json", volume.root)["unverified"] == ([] if protected else expected)


def test_scrub_names_every_hard_link_of_a_damaged_file(workshop):
    volume = workshop.volume(size=SMALL)
    names = ["/a/one", "/a/two", "/b/c/three", "/four"]
    for folder in ("a", "b/c", "d"):
        (volume / folder).mkdir(parents=True)
    (volume / "a/one").write_bytes(contents(1, MIB))
    for name in [*names[1:], "/d/gone"]:
        os.link(volume / "a/one", volume / name[1:])
    (volume / "d/gone").unlink()
    inode = (volume / "four").stat().st_ino
    volume.unmount()
    destroy(volume, address_in_file(volume, inode, 0))
    volume.mount()
    (file,) = run_json("platterfs", "scrub", "--json", volume.root, check=False)["files"]
    assert sorted(link["path"] for link in [file, *file["other_links"]]) == names
    text = run("platterfs", "scrub", volume.root, check=False).stdout
    assert all(name in text for name in names)
