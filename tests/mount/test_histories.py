"""Disks that leave their pool and come back, clones, old images, and mounts that lack a disk."""

import os

import pytest
from test_pools import SMALL, column, copy_of, expect_files, populate

from harness import BUILD, MIB, run, run_json, wait_until, write_synced


def mount(volume, source, options="", check=True):
    return volume.start("mount.platterfs", source, volume.root, "-o", f"device_wait=0,{options}", check=check)


def is_read_only(volume):
    return bool(os.statvfs(volume.root).f_flag & os.ST_RDONLY)


def advice(volume):
    return " ".join(run_json("platterfs", "status", "--json", volume.root, check=False)["advice"])


def mirror(workshop, kind="image", disks=2):
    volume = workshop.volume(kind, SMALL, disks=disks, mkfs=["--copies", 2])
    files = populate(volume, 3, MIB)
    volume.unmount()
    return volume, files


def test_a_disk_that_was_only_read_elsewhere_is_taken_back(workshop):
    volume, files = mirror(workshop)
    first, second = volume.disks
    before = os.stat(second).st_mtime_ns
    with first.hidden():
        mount(volume, second, "degraded,strictatime")
        expect_files(volume, files)
        for command in ["status"], ["frag"], ["map"], ["tune"], ["scrub"], ["device", "list"]:
            assert run("platterfs", *command, volume.root, check=False).returncode in (0, 3)
        run("sync", "-f", volume.root)
        assert not is_read_only(volume)
        volume.unmount()
    assert os.stat(second).st_mtime_ns == before
    with second.hidden():
        mount(volume, first, "degraded")
        write_synced(volume / "new", b"at home")
        volume.unmount()
    volume.mount()
    assert column(volume, "state") == ["active"] * 2 and (volume / "new").read_bytes() == b"at home"


def test_each_kind_of_change_makes_a_dormant_mount_write(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    run("sh", "-c", "mkdir empty; touch file; setfattr -n user.a file", cwd=volume.root)
    volume.unmount()
    for change in [
        *("echo x >new", "echo x >>file", "mkdir new", "mkfifo new", "ln file new", "ln -s file new", "mv file new"),
        *("rm file", "rmdir empty", "chmod 600 file", "setfattr -n user.b file", "setfattr -x user.a file"),
        *("chattr +a file", "platterfs label . new"),
    ]:
        workshop.change_machine()
        alone = workshop.adopt(copy_of(workshop, volume.disk))
        alone.expect_clean = False
        mount(alone, alone.disk, "degraded,device=/nowhere")
        assert run_json("platterfs", "status", "--json", alone.root, check=False)["dormant"]
        run("sh", "-c", change, cwd=alone.root)
        alone.unmount()


def test_a_disk_that_was_changed_elsewhere_is_refused_and_can_be_read(workshop):
    volume, _ = mirror(workshop)
    for here, away in volume.disks, volume.disks[::-1]:
        workshop.change_machine()
        with away.hidden():
            mount(volume, here, "degraded")
            write_synced(volume / "where", os.fsencode(here))
            volume.unmount()
    assert "each written without the other" in volume.mount(check=False).stderr
    for disk in volume.disks:
        mount(volume, disk, "degraded,ro")
        assert (volume / "where").read_text() == str(disk)
        volume.unmount()
    volume.expect_clean = False


def test_mixed_clones_are_refused_and_a_new_uuid_parts_them(workshop):
    volume, files = mirror(workshop, disks=3)
    clone = workshop.adopt(*(copy_of(workshop, disk) for disk in volume.disks))
    for pool in volume, clone:
        pool.mount()
        write_synced(pool / "own", os.fsencode(pool.root))
        pool.unmount()
    for odd in range(3):
        disks = [(clone if number == odd else volume).disks[number] for number in range(3)]
        refusal = mount(volume, disks[0], f"device={disks[1]},device={disks[2]}", check=False)
        assert f": {disks[odd]} does not belong" in refusal.stderr
    clone.mount()
    uuid = run("platterfs", "label", "--new-uuid", clone.root).stdout.strip()
    clone.unmount()
    assert f"ID_FS_{uuid}" in run(BUILD / "tools/system/identify", clone.disks[2]).stdout.split()
    for pool in volume, clone:
        mount(pool, pool.disks[1])
        assert column(pool, "name") == list(map(str, pool.disks)) and (pool / "own").read_text() == str(pool.root)
        expect_files(pool, files)


@pytest.mark.parametrize("member", [0, 2])
def test_a_member_that_is_one_mount_behind_is_read_and_taken_back(workshop, member):
    volume = workshop.volume(size=SMALL, disks=3)
    files = populate(volume)
    volume.unmount()
    old = copy_of(workshop, volume.disks[member])
    volume.mount()
    volume.unmount()
    os.rename(old, volume.disks[member])
    for refusal in volume.mount(check=False), volume.fsck(check=False):
        assert "outdated copy" in refusal.stderr and "device add" in refusal.stderr
    volume.mount("ro")
    expect_files(volume, files)
    volume.remount("degraded")
    assert "outdated copy" in advice(volume)
    assert "had lost writes" in run("platterfs", "device", "add", volume.root, volume.disks[member]).stdout
    wait_until(lambda: not any(column(volume, "catching_up")), "the disk to be checked")
    volume.remount("")
    expect_files(volume, files)


def test_half_of_a_mirror_is_written_only_if_it_cannot_be_the_past(workshop):
    volume, files = mirror(workshop)
    first, second = volume.disks
    with second.hidden():
        assert "clean" in run("fsck.platterfs", "-p", first).stdout
        assert "is missing" in mount(volume, first).stderr
        write_synced(volume / "new", b"new")
        volume.unmount()
    before = os.stat(second).st_mtime_ns
    with first.hidden():
        for options, why in ("", "has seen a newer"), ("degraded", "has seen a newer"), ("", "may hold a newer"):
            if why == "may hold a newer":
                workshop.change_machine()
            assert why in mount(volume, second, options).stderr and why in advice(volume) and is_read_only(volume)
            expect_files(volume, files)
            volume.unmount()
        assert os.stat(second).st_mtime_ns == before
        mount(volume, second)
        run("mount.platterfs", second, volume.root, "-o", "remount,rw")
        write_synced(volume / "asked", b"")
        assert "may hold a newer" not in advice(volume)
    volume.expect_clean = False


def test_a_member_that_returns_is_taken_in_unless_the_mount_left_it_out(workshop):
    volume, files = mirror(workshop, disks=3)
    third = volume.disks[2]
    away = workshop.new_folder() / "away"
    third.image.rename(away)
    assert "every file is on the other disks" in volume.mount().stderr
    write_synced(volume / "new", b"new")
    other = workshop.volume(size=SMALL, disks=3, mkfs=["--copies", 2], mount=False)
    other.disks[2].image.rename(away.with_name("other"))
    other.mount("degraded")
    away.with_name("other").rename(other.disks[2].image)
    away.rename(third.image)
    wait_until(lambda: column(volume, "state") == ["active"] * 3, "the disk to be taken in")
    assert "is back" in run("platterfs", "device", "add", volume.root, third).stdout
    expect_files(volume, files)
    assert column(other, "state")[2] == "missing"


def test_an_ssd_that_has_turned_read_only_is_left_out(workshop):
    volume = workshop.volume("loop", SMALL)
    ssd = workshop.disk("loop", SMALL)
    run("platterfs", "device", "add", "--ssd", volume.root, ssd)
    volume.disks.insert(0, ssd)
    files = populate(volume, 3, MIB)
    volume.unmount()
    run("blockdev", "--setro", ssd)
    try:
        assert "clean" in volume.fsck("-p").stdout
        assert "is read-only" in volume.mount().stderr and "is read-only" in advice(volume)
        write_synced(volume / "new", b"new")
        expect_files(volume, files)
        volume.unmount()
    finally:
        run("blockdev", "--setrw", ssd)
