"""The spare copy of small files on an SSD, through the programs."""

import os

from test_pools import SMALL, device

from harness import run, run_json, write_synced


def bytes_served(volume):
    devices = run_json("platterfs", "stat", "--json", volume.root)["devices"]
    return [sum(queue["bytes"] for queue in each["queues"].values()) for each in devices]


def test_small_files_come_from_the_ssd_and_outlive_it(workshop):
    disks = [workshop.disk(size=SMALL) for _ in range(2)]
    volume = workshop.volume(disks=disks, mkfs=["--ssd", disks[1]])
    files = {f"file{number}": os.urandom(30000) for number in range(20)}
    for name, content in files.items():
        write_synced(volume / name, content)
    volume.remount()
    before = bytes_served(volume)
    assert all((volume / name).read_bytes() == content for name, content in files.items())
    run("find", volume.root, "-ls")
    run("df", volume.root)
    assert run_json("platterfs", "status", "--json", volume.root)["healthy"]
    after = bytes_served(volume)
    assert after[0] == before[0] and after[1] >= before[1] + 20 * 30000
    device("remove", volume, volume.disks.pop())
    volume.remount()
    assert all((volume / name).read_bytes() == content for name, content in files.items())
