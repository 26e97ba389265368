"""platterfs device replace, drain and activate."""

import os

from test_damage import address_in_file, destroy
from test_pools import SMALL, column, device, devices_of, expect_files, populate, refused

from harness import MIB, run, write_synced


def test_replace_moves_one_disk_to_a_new_one_and_no_other(workshop):
    volume = workshop.volume(size=4 * SMALL, disks=3)
    files, used, new = populate(volume), column(volume, "used"), workshop.disk(size=SMALL)
    assert "Removed" in device("replace", volume, volume.disks.pop(1), new)
    volume.disks.append(new)
    volume.remount()
    assert column(volume, "used") == [used[0], used[2], used[1]] and sum(column(volume, "metadata")) == 2
    expect_files(volume, files)


def test_replace_writes_nothing_to_a_disk_that_will_not_do(workshop):
    volume, small = workshop.volume(size=2 * SMALL), workshop.disk(size=SMALL)
    run("fallocate", "--length", SMALL, volume / "large")
    for words, complaint in [([0, small], "too small"), ([0, volume.disk], "itself"), ([5, small], "not a device")]:
        assert complaint in refused("device", "replace", volume.root, *words)
    refused("device", "replace", volume.root, 0, status=2)
    assert os.stat(small).st_blocks == 0


def test_a_removal_that_meets_damage_leaves_the_disk_draining_and_goes_on_later(workshop):
    volume, new = workshop.volume(size=SMALL), workshop.disk(size=SMALL)
    files, inode = populate(volume), (volume / "file0").stat().st_ino
    volume.unmount()
    destroy(volume, address_in_file(volume, inode, 0))
    volume.mount()
    device("add", volume, new)
    assert "takes no new data" in refused("device", "remove", volume.root, 0)
    volume.remount()
    assert column(volume, "state") == ["draining", "active"]
    (volume / "file0").unlink()
    del files["file0"]
    device("replace", volume, 0, new)
    volume.disks = [new]
    volume.remount()
    expect_files(volume, files)


def test_a_drained_disk_takes_no_new_data_until_it_is_activated(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    assert "draining" in device("drain", volume, volume.disk)
    assert "only device" in refused("device", "drain", volume.root, 1)
    assert "only root" in refused("device", "activate", volume.root, 0, user=True)
    volume.remount()
    assert all(devices_of(volume / name) == {1} for name in populate(volume))
    assert "takes no new data" in run("platterfs", "status", volume.root).stdout
    device("activate", volume, 0)
    (volume / "new").mkdir()
    write_synced(volume / "new/file", bytes(2 * MIB))
    assert devices_of(volume / "new/file") == {0}
