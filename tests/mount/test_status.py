"""platterfs status, and what the log says of a failing disk."""

import json
import os
import re
import time

import pytest
from test_damage import BLOCK, SMALL, address_in_file, contents, destroy

from harness import MIB, run, write_synced


def status(volume, *flags, **settings):
    return run("platterfs", "status", *flags, volume.root, check=False, **settings)


def report(volume, *flags, **settings):
    result = status(volume, "--json", *flags, **settings)
    found = json.loads(result.stdout)
    assert result.returncode == (0 if found["healthy"] else 3)
    return found


def damage(volume, name, blocks=1):
    """Makes a file whose first blocks are damaged, and leaves the volume unmounted. Returns its inode and device."""
    (volume / name).write_bytes(contents(1, MIB))
    inode = (volume / name).stat().st_ino
    volume.unmount()
    address = address_in_file(volume, inode, 0)
    destroy(volume, address, blocks)
    return inode, int(address.split(":")[0])


def test_a_sound_volume_is_healthy_and_remembers_its_scrub(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    write_synced(volume / "file", contents(1, MIB))
    text = status(volume)
    assert text.returncode == 0 and "is healthy" in text.stdout and "Last scrub: never" in text.stdout
    before = int(time.time())
    run("platterfs", "scrub", volume.root)
    volume.remount("ro")
    found = report(volume)
    assert found["healthy"] and found["advice"] == [] and found["current_scrub"] is None
    assert before - 1 <= found["last_scrub"]["ended"] <= time.time() and found["last_scrub"]["read_bytes"] > MIB
    assert [(row["name"], row["state"]) for row in found["devices"]] == [(str(d), "active") for d in volume.disks]


def test_damage_is_reported_across_mounts_until_it_is_cured_and_the_counts_are_reset(workshop):
    volume, name = workshop.volume(size=SMALL, disks=2), "odd\n\udcff"
    inode, device = damage(volume, name)
    volume.mount()
    assert report(volume)["healthy"]
    with pytest.raises(OSError, match="Input/output"):
        (volume / name).read_bytes()
    volume.remount()
    found = report(volume)
    (file,) = found["damaged_files"]
    assert (file["inode"], file["path"], file["bytes"], file["device"]) == (inode, "/odd\\x0a\\xff", BLOCK, device)
    assert [row["checksum_errors"] > 0 for row in found["devices"]] == [number == device for number in range(2)]
    text = status(volume)
    assert text.returncode == 3 and "/odd\\x0a\\xff" in text.stdout and "Restore" in text.stdout
    assert [file["path"] for file in report(volume, user=True)["damaged_files"]] == [None]
    assert "only root" in status(volume, "--reset-errors", user=True).stderr

    (volume / name).unlink()
    found = report(volume)
    assert found["damaged_files"] == [] and not found["healthy"]
    assert report(volume, "--reset-errors")["healthy"]
    volume.kill()
    volume.mount()
    assert report(volume)["healthy"]


def test_a_failed_overwrite_is_never_passed_over_in_silence(workshop):
    volume = workshop.volume("emulated", SMALL)
    (volume / "file").write_bytes(contents(1, MIB))
    inode = (volume / "file").stat().st_ino
    volume.unmount()
    block = int(address_in_file(volume, inode, 0).split(":")[1])
    volume.mount()
    volume.disk.tell(f"bad {block * BLOCK} {BLOCK}")
    with open(volume / "file", "r+b", buffering=0) as file:
        file.write(contents(2, MIB))
        try:
            os.fsync(file.fileno())
            lost = []
        except OSError:
            lost = ["/file"]
    found = report(volume)
    assert found["devices"][0]["write_errors"] and not found["healthy"]
    assert [file["path"] for file in found["damaged_files"]] == lost


def test_metrics_are_well_formed_whatever_the_names(workshop):
    image = workshop.folder / 'a "disk"\\\n'
    run("truncate", "--size", SMALL, image)
    volume = workshop.volume(disks=[image])
    damage(volume, "file")
    volume.mount()
    run("platterfs", "scrub", volume.root, check=False)
    result = status(volume, "--prometheus")
    label = r'\w+="(?:[^"\\]|\\[\\"])*"'
    lines = [line for line in result.stdout.splitlines() if not line.startswith("#")]
    samples = [re.fullmatch(rf"platterfs_(\w+)\{{{label}(?:,{label})*\}} (\d+)", line) for line in lines]
    assert result.returncode == 0 and all(samples)
    values = {sample[1]: int(sample[2]) for sample in samples}
    assert (values["healthy"], values["damaged_files"], values["device_checksum_errors_total"]) == (0, 1, 1)
    assert all(result.stdout.count(f"# TYPE platterfs_{name} ") == 1 for name in values)
    assert status(volume, "--prometheus", "--json").returncode == 2


def test_status_wakes_no_disk(workshop):
    volume = workshop.volume("emulated", SMALL, disks=2, options="commit=1")
    (volume / "folder").mkdir()
    damage(volume, "folder/file")
    volume.mount()
    run("platterfs", "scrub", volume.root, check=False)
    volume.remount()
    for disk in volume.disks:
        disk.tell("timing on")
    before = [disk.stats() for disk in volume.disks]
    assert "/folder/file" in status(volume).stdout
    time.sleep(1.5)
    assert [disk.stats() for disk in volume.disks] == before


def test_a_flood_of_errors_is_logged_in_few_lines_that_name_the_disk(workshop):
    volume = workshop.volume(size=SMALL)
    damage(volume, "file", 200)
    with volume.in_foreground() as daemon, open(volume / "file", "rb", buffering=0) as file:
        start = time.monotonic()
        for block in range(200):
            with pytest.raises(OSError, match="Input/output"):
                os.pread(file.fileno(), BLOCK, block * BLOCK)
        allowed = 21 + 2 * (time.monotonic() - start) // 10
    lines = [line for line in daemon.log.splitlines() if "checksum mismatch" in line]
    assert 20 < len(lines) <= allowed and all(f"on {volume.disk} (device 0)" in line for line in lines)
    assert "were left out" in lines[-1]
