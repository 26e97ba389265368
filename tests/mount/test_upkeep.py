"""The commands that look after a volume, on files that have two copies."""

from test_copies import DATA, mount_without
from test_pools import SMALL

from harness import run, run_json, write_synced


def protected_volume(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    run("platterfs", "layout", volume.root, "copies=2")
    write_synced(volume / "file", DATA)
    return volume


def runs_of(path):
    (report,) = run_json("platterfs", "frag", "--json", "--verbose", path)["files"]
    return report["runs"]


def test_scrub_reports_the_copy_that_it_heals(workshop):
    volume = protected_volume(workshop)
    second = next(piece for piece in runs_of(volume / "file") if piece["copy"] == 1)
    volume.unmount()
    with open(str(volume.disks[second["device"]]), "r+b") as image:
        image.seek(second["physical"])
        image.write(b"rot")
    volume.mount("ro")
    left = run("platterfs", "scrub", volume.root, check=False)
    assert left.returncode == 3 and "4096 bytes could not be healed" in left.stdout
    volume.remount("")
    report = run_json("platterfs", "scrub", "--json", volume.root)
    assert report["files"] == [] and report["healed_bytes"] == 4096
    assert [(file["path"], file["ranges"][0]["device"]) for file in report["bad_copies"]] == [
        ("/file", second["device"])
    ]
    assert run_json("platterfs", "scrub", "--json", volume.root)["bad_copies"] == []


def test_a_missing_disk_whose_files_have_copies_is_replaced_in_one_command(workshop):
    volume = protected_volume(workshop)
    rest = mount_without(workshop, volume, 1)
    volume.expect_clean, rest.expect_clean = False, True
    rest.disks.append(workshop.disk(size=SMALL))
    assert run("platterfs", "device", "lost", rest.root).stdout == ""
    assert run_json("platterfs", "scrub", "--json", rest.root, check=False)["files"] == []
    run("platterfs", "device", "replace", rest.root, "1", rest.disks[-1])
    run("platterfs", "protect", rest.root)
    assert {piece["device"] for piece in runs_of(rest / "file")} == {0, 2}
    assert (rest / "file").read_bytes() == DATA
