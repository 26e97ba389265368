"""SSDs and partitions through the programs: recognising them, and what they then hold."""

import os
from pathlib import Path

from test_pools import SMALL, column, device, devices_of, expect_files, populate, refused, size_of

from harness import MIB, run, run_json, wait_until, write_synced


def test_the_rotational_flag_decides_unless_the_user_does(workshop):
    disks = [workshop.emulated_disk(SMALL, profile) for profile in ("desktop", "ssd")]
    said = run("mkfs.platterfs", *disks).stdout
    assert f"{disks[0].path}: a hard disk" in said and f"{disks[1].path}: an SSD, for metadata" in said
    said = run("mkfs.platterfs", "-f", "--ssd", disks[0], "--hdd", disks[1], *disks).stdout
    assert f"{disks[0].path}: an SSD" in said and f"{disks[1].path}: a hard disk" in said

    volume = workshop.volume(size=SMALL)
    assert "It is an SSD, for metadata" in device("add", volume, "-f", disks[1])
    device("remove", volume, disks[1])
    assert "It is a hard disk" in device("add", volume, "--hdd", disks[1])
    volume.disks.append(disks[1])
    assert column(volume, "class") == ["hdd", "hdd"]


def test_measured_seeks_overrule_a_wrong_flag(workshop):
    disk = workshop.emulated_disk(64 * 1024 * MIB)
    Path("/sys/block", disk.path.name, "queue/rotational").write_text("0")
    disk.tell("timing on")
    # A busy machine can spoil a measurement, which is then discarded.
    wait_until(lambda: "seeks like a hard disk" in run("mkfs.platterfs", "-f", disk).stdout, "a measurement", 100)


def test_a_loop_device_does_not_become_an_ssd_by_where_its_image_lies(workshop):
    disk = workshop.disk("loop", SMALL)
    flag = Path("/sys/block", disk.path.name, "queue/rotational")
    workshop.releases.callback(flag.write_text, flag.read_text())
    flag.write_text("0")
    assert "a hard disk" in run("mkfs.platterfs", disk).stdout


def test_a_class_for_no_device_or_two_for_one_are_refused(workshop, volume):
    disk, other = workshop.disk(size=SMALL), workshop.disk(size=SMALL)
    for words, complaint in [(["--ssd", other], "not among"), (["--ssd", disk, "--hdd", disk], "both")]:
        result = run("mkfs.platterfs", *words, disk, check=False)
        assert result.returncode == 2 and complaint in result.stderr
    assert "not both" in refused("device", "add", "--ssd", "--hdd", volume.root, disk, status=2)
    assert os.stat(disk).st_blocks == 0


def test_an_ssd_holds_pinned_files_only_and_gives_their_space_back(workshop):
    volume, ssd = workshop.volume(size=SMALL), workshop.disk(size=SMALL)
    device("add", volume, "--ssd", ssd)
    volume.disks.append(ssd)
    assert "ssd" in run("platterfs", "status", volume.root).stdout and size_of(volume) < SMALL
    assert column(volume, "data") == [True, False]
    assert all(devices_of(volume / name) == {0} for name in populate(volume))
    (volume / "fast").mkdir()
    run("platterfs", "layout", volume / "fast", "device=1")
    write_synced(volume / "fast/file", os.urandom(16 * MIB))
    assert devices_of(volume / "fast/file") == {1}
    run("platterfs", "layout", volume / "file0", "device=1")
    run("platterfs", "defrag", volume / "file0")
    assert devices_of(volume / "file0") == {1}
    taken = os.stat(ssd).st_blocks * 512
    (volume / "fast/file").unlink()
    run("sync", volume.root)
    wait_until(lambda: os.stat(ssd).st_blocks * 512 < taken - 15 * MIB, "the discard")


def test_a_volume_mounts_and_works_after_its_ssd_has_gone(workshop):
    disks = [workshop.disk(size=SMALL) for _ in range(3)]
    volume = workshop.volume(disks=disks, mkfs=["--ssd", disks[2]])
    files = populate(volume)
    volume.kill()
    os.unlink(volume.disks.pop())
    volume.mount()
    expect_files(volume, files)
    wait_until(lambda: column(volume, "metadata") == [True, True, False], "the second mirror")
    device("remove", volume, "--missing")
    assert run_json("platterfs", "status", "--json", volume.root)["healthy"]


def test_the_mirrors_keep_off_two_partitions_of_one_disk(workshop):
    volume = workshop.volume(disks=[*workshop.partitions(2, SMALL), workshop.disk("loop", SMALL)])
    assert column(volume, "metadata") == [True, False, True]
    assert run_json("platterfs", "status", "--json", volume.root)["metadata_disks"] == 2
