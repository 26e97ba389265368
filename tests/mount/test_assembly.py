"""Pools that find their own members."""

import os
import threading
import uuid

import pytest
from test_damage import dump
from test_pools import SMALL, column, copy_of, expect_files, populate

from harness import KIB, run, run_json


def mount(volume, source, options="device_wait=0", check=True):
    return volume.start("mount.platterfs", source, volume.root, "-o", options, check=check)


def names(volume):
    return [str(disk) for disk in volume.disks]


def stamps(*paths):
    return [os.stat(path).st_mtime_ns for path in paths]


@pytest.mark.parametrize("kind", ["image", "loop"])
def test_any_one_member_mounts_and_checks_the_whole_pool(workshop, kind):
    volume, other = workshop.volume(kind, SMALL, disks=3), workshop.volume(kind, SMALL, disks=2, mount=False)
    files, before = populate(volume), stamps(*(disk.image for disk in other.disks))
    for disk in volume.disks:
        volume.unmount()
        assert "clean" in run("fsck.platterfs", "-n", disk).stdout
        mount(volume, disk)
        assert column(volume, "name") == names(volume)
        expect_files(volume, files)
    assert stamps(*(disk.image for disk in other.disks)) == before


def test_a_label_or_uuid_mounts_and_checks_the_pool_unless_two_volumes_have_it(workshop):
    label = f"my {uuid.uuid4()}"
    volume = workshop.volume("loop", SMALL, disks=3, mkfs=["-L", label], mount=False)
    identity = dump(volume, "label")[0]["volume"]
    for source in f"LABEL={label}", f'LABEL="{label}"', f"UUID={identity}":
        assert "clean" in run("fsck.platterfs", "-n", source).stdout
        mount(volume, source)
        assert column(volume, "name") == names(volume)
        volume.unmount()
    other = workshop.volume("loop", SMALL, mkfs=["-L", label], mount=False)
    for source, complaint in [
        (f"LABEL={label}", f"{other.disk} "),
        (f"UUID={uuid.uuid4()}", "no block device"),
        ("UUID=12", "36 characters"),
    ]:
        result = mount(volume, source, check=False)
        assert result.returncode == 32 and complaint in result.stderr
    mount(volume, f"UUID={identity}")


def test_images_are_found_where_they_were_and_a_loop_device_is_no_rival_of_its_image(workshop):
    disks = [workshop.disk("image", SMALL), workshop.disk("loop", SMALL), workshop.new_folder() / "far"]
    run("truncate", "--size", SMALL, disks[2])
    volume = workshop.volume(disks=disks)
    files = populate(volume)
    for disk in disks:
        volume.unmount()
        mount(volume, disk)
        expect_files(volume, files)


@pytest.mark.parametrize("member", [0, 1])
@pytest.mark.parametrize("kind", ["image", "loop"])
def test_a_clone_is_refused_with_both_names_until_all_members_are_named(workshop, kind, member):
    volume = workshop.volume(kind, SMALL, disks=2, mount=False)
    copy = copy_of(workshop, volume.disks[member])
    clone = workshop.attach(copy) if kind == "loop" else copy
    images = [copy, *(disk.image for disk in volume.disks)]
    before = stamps(*images)
    for result in mount(volume, volume.disk, check=False), run("fsck.platterfs", "-y", volume.disk, check=False):
        assert result.returncode and "same member" in result.stderr
        assert {str(clone), str(volume.disks[member])} <= set(result.stderr.split())
    assert stamps(*images) == before
    volume.mount()


def test_a_copy_of_one_image_does_not_take_the_others_from_the_original(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    volume.unmount()
    copy = workshop.new_folder() / "copy"
    run("cp", "--sparse=always", volume.disk, copy)
    assert "same member" in mount(volume, copy, check=False).stderr


@pytest.mark.parametrize("first", [0, 2])
def test_the_mount_waits_for_disks_that_appear_late(workshop, first):
    volume = workshop.volume(size=SMALL, disks=3)
    files = populate(volume)
    volume.unmount()
    images = [disk.image.rename(workshop.new_path("moved")) for disk in volume.disks]
    devices = {first: workshop.attach(images[first])}

    def attach_the_rest():
        devices.update({number: workshop.attach(images[number]) for number in range(3) if number != first})

    late = threading.Timer(0.5, attach_the_rest)
    late.start()
    try:
        mount(volume, devices[first], "device_wait=10m")
    finally:
        late.join()
        volume.disks = [devices[number] for number in sorted(devices)]
    assert column(volume, "name") == names(volume)
    expect_files(volume, files)


def test_each_missing_disk_is_named_by_its_last_path_and_serial_number(workshop):
    volume, namespace = workshop.volume("loop", SMALL, disks=4), workshop.namespace()
    populate(volume, 4, 64 * KIB)
    volume.unmount()
    # A loop device has no serial number, so the namespace gets a sysfs in which two have.
    sysfs = workshop.new_folder()
    for disk, name, text in [(2, "device/vpd_pg80", b"\0\x80\0\x0c   WD-123  \0"), (3, "serial", b"virtual\n")]:
        device = os.stat(volume.disks[disk]).st_rdev
        path = sysfs / f"{os.major(device)}:{os.minor(device)}" / name
        path.parent.mkdir(parents=True)
        path.write_bytes(text)
    namespace.run("mount", "--bind", sysfs, "/sys/dev/block")
    others = ",".join(f"device={disk}" for disk in volume.disks[1:])
    namespace.run("mount.platterfs", volume.disk, volume.root, "-o", others)
    namespace.run("umount", volume.root)
    expected = [f"last seen as {volume.disks[2]}, serial WD-123", f"last seen as {volume.disks[3]}, serial virtual"]
    with volume.disks[2].hidden(), volume.disks[3].hidden():
        refusal, warning = (
            mount(volume, volume.disk, check=False),
            mount(volume, volume.disk, "ro,degraded,device_wait=0"),
        )
    assert refusal.returncode == 32 and "-o degraded" in refusal.stderr
    assert all(text in result.stderr for text in expected for result in (refusal, warning))
    status = run_json("platterfs", "status", "--json", volume.root, check=False)
    assert [row["serial"] for row in status["devices"]] == [None, None, "WD-123", "virtual"]
    assert not status["healthy"] and f"({volume.disks[2]}, serial WD-123) is missing" in status["advice"][0]


@pytest.mark.parametrize("member", [0, 2])
@pytest.mark.parametrize("fault", ["absent", "unreadable"])
def test_degraded_skips_a_named_disk_that_is_absent_or_unreadable(workshop, fault, member):
    disks = [workshop.disk("emulated" if (fault, n) == ("unreadable", member) else "image", SMALL) for n in range(3)]
    volume = workshop.volume(disks=disks, options="device_wait=0")
    populate(volume)
    volume.unmount()
    away = workshop.new_folder() / "away"
    if fault == "absent":
        disks[member].image.rename(away)
    else:
        disks[member].tell(f"bad 0 {SMALL}")
    assert str(disks[member]) in volume.mount(check=False).stderr and not volume.mounted
    assert f"{disks[member]}: " in volume.mount("ro,degraded,device_wait=0").stderr
    assert column(volume, "state") == ["missing" if number == member else "active" for number in range(3)]
    if fault == "absent":
        away.rename(disks[member].image)
    else:
        disks[member].tell("bad 0 0")


def test_a_disk_that_was_given_up_is_passed_over(workshop):
    volume = workshop.volume(size=SMALL, disks=2, mount=False)
    with volume.disks.pop().hidden():
        volume.mount("degraded")
    run("platterfs", "device", "remove", "--missing", volume.root)
    run("platterfs", "device", "add", volume.root, workshop.disk(size=SMALL + 4 * KIB))
    volume.remount("")
    assert column(volume, "size") == [SMALL, SMALL + 4 * KIB]
