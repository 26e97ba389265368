"""What platterfs scrub names, and how it stops and goes on."""

import json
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


def test_a_scrub_with_a_time_limit_goes_on_after_a_remount_and_reports_what_it_found_before(workshop):
    volume = workshop.volume(size=2 * SMALL)
    (volume / "file").write_bytes(contents(1, MIB) * 50)
    inode = (volume / "file").stat().st_ino
    volume.unmount()
    destroy(volume, address_in_file(volume, inode, BLOCK))
    results = []
    while not results or not results[-1][1]["complete"]:
        volume.mount()
        result = run("platterfs", "scrub", "--json", "--time-limit", "0.000001", volume.root, check=False)
        results.append((result.returncode, json.loads(result.stdout)))
        volume.unmount()
    codes, reports = zip(*results, strict=True)
    assert len(reports) > 3 and (codes[0], codes[-1]) == (0, 3)
    assert sum(report["data_bytes"] for report in reports) == 50 * MIB
    assert reports[-1]["resumed_bytes"] == sum(one["data_bytes"] + one["metadata_bytes"] for one in reports[:-1])
    ranges = [{"offset": BLOCK, "length": BLOCK, "device": 0, "cause": "earlier"}]
    assert reports[-1]["files"] == [{"inode": inode, "path": "/file", "ranges": ranges}]

    volume.mount()
    run("platterfs", "scrub", "-t", "0.000001", volume.root)
    assert "Stopped scrub" in run("platterfs", "status", volume.root, check=False).stdout
    report = run_json("platterfs", "scrub", "--json", "--restart", volume.root, check=False)
    assert (report["resumed_bytes"], report["data_bytes"]) == (0, 50 * MIB)
    for limit in ("0", "soon"):
        assert run("platterfs", "scrub", "-t", limit, volume.root, check=False).returncode == 2


def test_scrub_says_how_many_retired_blocks_it_has_released(workshop):
    volume = workshop.volume("emulated", size=SMALL)
    write_synced(volume / "file", contents(1, 4 * MIB))
    (report,) = run_json("platterfs", "frag", "--json", "--verbose", volume / "file")["files"]
    volume.disk.tell(f"bad {report['runs'][0]['physical']} {BLOCK}")
    with open(volume / "file", "r+b", buffering=0) as file:
        file.write(contents(2, 4 * MIB))
        os.fsync(file.fileno())
    volume.disk.tell("bad 0 0")
    (volume / "file").unlink()
    volume.remount()
    assert "of retired blocks passed a test" in run("platterfs", "scrub", volume.root).stdout
    assert run_json("platterfs", "device", "list", "--json", volume.root)["devices"][0]["bad_bytes"] == 0
    assert "retired" not in run("platterfs", "scrub", volume.root).stdout
