"""Volumes of several disks through the programs: mounting them, grow, device, and losing a disk."""

import errno
import itertools
import os
import random
import threading
import time

import pytest

from harness import GIB, KIB, MIB, run, run_json, wait_until, write_synced

SMALL = 64 * MIB


def populate(volume, count=9, size=2 * MIB):
    """Each file gets its disk in a directory of its own, so that they spread over the pool."""
    files = {f"file{number}": random.Random(number).randbytes(size) for number in range(count)}
    for name, data in files.items():
        (volume / "apart").mkdir()
        write_synced(volume / "apart" / name, data)
        (volume / "apart" / name).rename(volume / name)
        (volume / "apart").rmdir()
    run("sync", volume / name)
    return files


def expect_files(volume, files):
    assert [name for name, data in files.items() if (volume / name).read_bytes() != data] == []


def device(action, volume, *words, **settings):
    return run("platterfs", "device", action, volume.root, *words, **settings).stdout


def column(volume, field):
    return [row[field] for row in run_json("platterfs", "device", "list", "--json", volume.root)["devices"]]


def devices_of(path):
    (file,) = run_json("platterfs", "frag", "--json", "--verbose", path)["files"]
    return {piece["device"] for piece in file["runs"]}


def refused(*command, status=1, **settings):
    result = run("platterfs", *command, check=False, **settings)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1), result.stderr
    return result.stderr


def size_of(volume):
    space = os.statvfs(volume.root)
    return space.f_blocks * space.f_frsize


def copy_of(workshop, disk):
    path = workshop.new_path("copy")
    run("cp", "--sparse=always", disk.image, path)
    return path


def test_members_of_any_size_and_kind_mount_in_any_order(workshop):
    volume = workshop.volume(
        disks=[workshop.disk("image", SMALL), workshop.disk("loop", GIB), workshop.disk("loop4k", 200 * MIB)]
    )
    files, names = populate(volume), [str(disk) for disk in volume.disks]
    for order in itertools.permutations(volume.disks):
        volume.disks = list(order)
        volume.remount()
        assert column(volume, "name") == names
        expect_files(volume, files)


@pytest.mark.parametrize("member", range(3))
def test_a_wrong_member_is_refused_by_name_and_nothing_is_written(workshop, member):
    volume, other = workshop.volume(size=SMALL, disks=3), workshop.volume(size=SMALL, disks=3, mount=False)
    disks = volume.disks
    volume.unmount()
    old = copy_of(workshop, disks[member])
    volume.mount()
    populate(volume)
    volume.unmount()
    twin, rest = copy_of(workshop, disks[member]), disks[:member] + disks[member + 1 :]
    cases = [
        ([*rest, other.disks[member]], f"{other.disks[member]} is foreign"),
        ([*disks, disks[member]], f"{disks[member]} is repeated"),
        ([*disks, twin], f"{twin} is repeated"),
        ([*rest, old], f"{old} is an outdated copy"),
        ([old, *rest], f"{old} is an outdated copy"),
    ]
    images = [*disks, *other.disks, old, twin]
    before = [os.stat(image).st_mtime_ns for image in images]
    for volume.disks, complaint in cases:
        mounted, checked = volume.mount(check=False), volume.fsck("-y", check=False)
        assert mounted.returncode == 32 and complaint in mounted.stderr
        assert checked.returncode == 8 and complaint in checked.stderr
    assert [os.stat(image).st_mtime_ns for image in images] == before
    volume.disks = disks


@pytest.mark.parametrize("kind", ["image", "loop4k"])
def test_grow_takes_in_the_new_space_of_each_disk(workshop, kind):
    volume = workshop.volume(kind, SMALL, disks=2)
    files, before = populate(volume), size_of(volume)
    assert run("platterfs", "grow", volume.root).stdout.count("stays at 64") == 2
    volume.disks[1].resize(2 * GIB + SMALL)
    assert f"{volume.disks[1]} grew" in run("platterfs", "grow", volume / "file0").stdout
    grown = before + 2 * GIB - MIB  # Two backup areas
    wait_until(lambda: size_of(volume) == grown, "the backup areas")
    run("fallocate", "--length", 2 * GIB, volume / "large")
    volume.kill()
    volume.mount()
    assert size_of(volume) >= grown
    expect_files(volume, files)


def test_a_disk_is_replaced_while_files_are_written(workshop):
    volume = workshop.volume("loop", 256 * MIB)
    files, old, new = populate(volume), volume.disk, workshop.disk("loop", 200 * MIB)
    stop, written = threading.Event(), bytearray(4 * MIB)
    write_synced(volume / "busy", written)

    def overwrite():
        dice = random.Random(1)
        with open(volume / "busy", "r+b", buffering=0) as file:
            while not stop.is_set():
                offset, data = dice.randrange(3 * MIB), dice.randbytes(20 * KIB)
                os.pwrite(file.fileno(), data, offset)
                os.fsync(file.fileno())
                written[offset : offset + len(data)] = data

    writer = threading.Thread(target=overwrite)
    writer.start()
    try:
        assert f"Added {new} as device 1" in device("add", volume, new)
        assert column(volume, "metadata") == [True, True]
        device("balance", volume)
        assert min(column(volume, "used")) >= 6 * MIB
        assert f"The kernel holds {old}" in device("remove", volume, old)
    finally:
        stop.set()
        writer.join()
    assert column(volume, "name") == [str(new)]
    volume.disks = [new]
    volume.remount()
    expect_files(volume, files | {"busy": written})
    run("mkfs.platterfs", old)  # It is blank.


def test_a_removed_disk_is_free_at_once_and_can_come_back(workshop):
    volume = workshop.volume("loop", SMALL, disks=3)
    files = populate(volume)
    for number in 1, 2:
        assert "kernel" not in device("remove", volume, number)
        assert column(volume, "metadata") == [True, True]
        assert f"as device {number}" in device("add", volume, volume.disks[number])
    volume.remount()
    expect_files(volume, files)


def test_add_takes_any_name_and_overwrites_only_by_force(workshop):
    volume, busy = workshop.volume(size=GIB), workshop.volume(size=SMALL)
    image = workshop.folder / "odd\n\udcff\\x41"
    run("truncate", "--size", SMALL, image, volume / "inside")
    run("mkfs.ext4", "-q", image)
    small = workshop.disk(size=SMALL // 2)
    run("mkfs.ext4", "-q", small)
    before = [os.stat(path).st_mtime_ns for path in (image, small)]
    for words, complaint in [
        ([image], "holds an ext4 filesystem; use -f"),
        (["-f", small], "too small"),
        (["-f", busy.disk], "in use"),
        (["-f", volume.disk], "already"),
        ([volume / "inside"], "lies on this volume"),
        ([workshop.folder], "neither a block device nor an image"),
        ([workshop.folder / "absent"], "No such file"),
    ]:
        assert complaint in refused("device", "add", volume.root, *words)
    assert [os.stat(path).st_mtime_ns for path in (image, small)] == before
    assert column(volume, "device") == [0]
    device("add", volume, "--force", image.name, cwd=image.parent)
    assert run("wipefs", "--noheadings", "--output=TYPE", image).stdout == "jbd\n"
    device("remove", volume, image.name, cwd=image.parent)
    assert column(volume, "device") == [0]


def test_add_refuses_a_path_that_is_another_file_for_the_daemon(workshop):
    volume, namespace = workshop.volume(size=SMALL, mount=False), workshop.namespace()
    meant, hidden = workshop.disk(size=SMALL), workshop.disk(size=SMALL)
    namespace.run("mount.platterfs", volume.disk, volume.root)
    script = f"mount --bind {meant} {hidden} && platterfs device add -f {volume.root} {hidden}"
    result = namespace.run("unshare", "--mount", "sh", "-c", script, check=False)
    namespace.run("umount", volume.root)
    assert "another file for the daemon" in result.stderr
    assert os.stat(hidden).st_blocks == 0


def test_wrong_commands_change_nothing(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    populate(volume, 35)
    used = column(volume, "used")
    assert "lack room" in refused("device", "remove", volume.root, 1)
    assert "not a device" in refused("device", "remove", volume.root, 7)
    assert "no device is missing" in refused("device", "remove", "--missing", volume.root)
    for words in (
        [],
        ["frob", "."],
        ["add", "."],
        ["list", ".", "0"],
        ["list", "-f", "."],
        ["remove", "--missing", ".", "0", "1"],
    ):
        refused("device", *words, status=2, cwd=volume.root)
    spare = workshop.disk(size=SMALL)
    changes = [["grow", "."], ["device", "add", ".", spare], ["device", "remove", ".", 1], ["device", "balance", "."]]
    for words in [*changes, ["device", "remove", "--missing", "."], ["device", "lost", "."]]:
        assert "only root" in refused(*words, user=True, cwd=volume.root)
    assert str(volume.disks[1]) in device("list", volume, user=True)
    volume.remount("ro")
    for words in changes:
        assert "read-only" in refused(*words, cwd=volume.root)
    assert column(volume, "used") == used and os.stat(spare).st_blocks == 0


@pytest.mark.parametrize("member, options", [(0, "degraded"), (1, "degraded,ro"), (2, "degraded,ro,nosuid,noatime")])
def test_losing_any_disk_loses_only_its_files(workshop, member, options):
    volume = workshop.volume("loop", SMALL, disks=3)
    files = populate(volume)
    lost = {name for name in files if devices_of(volume / name) == {member}}
    assert len(lost) == 3 and device("lost", volume) == ""
    os.link(volume / min(lost), volume / "odd\n\udcff")
    write_synced(volume / "empty", b"")
    volume.kill()
    gone = volume.disks.pop(member)
    with gone.hidden():
        assert "degraded" in volume.mount("device_wait=0", check=False).stderr
    volume.mount(options)
    flags = os.statvfs(volume.root).f_flag
    read_only = "ro" in options.split(",")
    assert bool(flags & os.ST_RDONLY) == read_only and column(volume, "state")[member] == "missing"
    assert "--missing" in refused("device", "remove", volume.root, member)
    for command in ["frag"], ["map"], ["stat"], ["tune"], ["defrag", "--dry-run"]:
        run("platterfs", *command, volume.root)

    def expect_losses():
        names = {str(volume / name) for name in [*lost, "odd\n\udcff"]}
        assert set(device("lost", volume, "-0").split("\0")) == names | {""}
        assert len(device("lost", volume).splitlines()) == len(names)
        rows = run_json("platterfs", "device", "lost", "--json", volume.root)["files"]
        assert [row["lost_bytes"] for row in rows] == [2 * MIB] * len(names)
        assert len(run_json("platterfs", "scrub", "--json", volume.root, check=False)["files"]) == len(lost)
        for name in lost:
            with pytest.raises(OSError) as failure:
                (volume / name).read_bytes()
            assert failure.value.errno == errno.EIO
        expect_files(volume, {name: files[name] for name in files.keys() - lost})

    expect_losses()
    said = run("platterfs", "device", "remove", "--missing", volume / "empty").stdout
    assert ("writable again." in said) == read_only
    assert os.statvfs(volume.root).f_flag == flags & ~os.ST_RDONLY
    assert column(volume, "metadata") == [number != member for number in range(3)]
    write_synced(volume / "new", b"new")
    volume.unmount()
    volume.fsck()
    with gone.hidden():
        volume.mount("")
    expect_losses()

    os.unlink(volume / "odd\n\udcff")
    for name in lost:
        write_synced(volume / name, files[name])
    assert column(volume, "state") == ["active", "active"] and device("lost", volume) == ""
    volume.remount()
    expect_files(volume, files)


def test_thousands_of_small_files_move_together_and_are_listed_when_lost(workshop):
    volume = workshop.volume(size=2 * SMALL, disks=3)
    run("platterfs", "layout", volume.root, "device=1")
    files = {str(number): b"%d" % number for number in range(5000)}
    for name, data in files.items():
        (volume / name).write_bytes(data)
    device("remove", volume, volume.disks.pop(1))
    used = column(volume, "used")
    assert sorted(used) == [0, 5000 * 4 * KIB]
    volume.remount()
    expect_files(volume, files)
    disks = volume.disks
    volume.disks = [disks[used.index(0)]]
    with disks[1 - used.index(0)].hidden():
        volume.remount("degraded")
    assert sorted(device("lost", volume).split()) == sorted(str(volume / name) for name in files)
    volume.disks = disks


def test_whoever_mounted_the_volume_may_change_its_devices(workshop):
    namespace, home = workshop.namespace(), workshop.new_folder(user=True)
    script = """
        truncate --size 64M one two three
        mkfs.platterfs -q one two
        rm two
        mkdir mount
        mount.platterfs one mount -o degraded,ro
        platterfs device remove --missing mount
        fusermount3 -u mount
        mount.platterfs one mount
        echo kept > mount/file
        platterfs device add mount three
        truncate --size 128M three
        platterfs grow mount
        platterfs device remove mount one
        fusermount3 -u mount
        mount.platterfs three mount
        cat mount/file
        fusermount3 -u mount
        fsck.platterfs -n three >&2
    """
    output = namespace.run("sh", "-ec", f"cd {home}\n{script}", user=True).stdout
    assert "from its next mount" in output and "three grew" in output and output.endswith("kept\n")


def test_an_idle_pool_wakes_only_the_disks_that_are_needed(workshop):
    volume = workshop.volume("emulated", 256 * MIB, disks=4, options="commit=1")
    for folder in range(5):
        (volume / f"folder{folder}").mkdir()
        for number in range(600):
            (volume / f"folder{folder}/{number:0200}").write_bytes(b"small")
    files = populate(volume)
    name = next(name for name in files if devices_of(volume / name) == {3})
    # Any program's sync(2) would write changed access times to the twin.
    volume.remount("commit=1,noatime")

    def woken_by(action):
        """Whatever the action causes has happened after two commit intervals."""
        for disk in volume.disks:
            disk.tell("timing on")
        before = [disk.stats() for disk in volume.disks]
        action()
        time.sleep(2)
        return [number for number, disk in enumerate(volume.disks) if disk.stats() != before[number]]

    assert woken_by(lambda: None) == []
    assert woken_by(lambda: (run("ls", "-lR", volume.root), run("df", volume.root))) == [0]
    assert set(woken_by(lambda: expect_files(volume, {name: files[name]}))) - {0} == {3}
