"""What status, protect, scrub, device lost and the metrics say about files that are not safe."""

import os
import re
from contextlib import suppress

from harness import MIB, USER, kill, run, run_json, write_synced

SMALL = 128 * MIB


def tell(*words, **settings):
    return run("platterfs", *words, check=False, **settings)


def status(volume):
    return run_json("platterfs", "status", "--json", volume.root, check=False)


def metrics(path):
    text = run("platterfs", "status", "--prometheus", path).stdout
    return {name: int(value) for name, value in re.findall(r"^platterfs_(\w+)\{.*\} (\d+)$", text, re.MULTILINE)}


def put(volume, name, device):
    (volume / name).touch()
    run("platterfs", "layout", volume / name, f"device={device}")
    write_synced(volume / name, b"x" * MIB)


def mount_without(volume, index):
    volume.unmount()
    os.unlink(volume.disks.pop(index))
    volume.mount("degraded")


def test_protect_says_how_much_has_one_copy_and_its_advice_gives_two(workshop):
    volume = workshop.volume(size=SMALL, disks=3)
    photos = volume / "my 'photos'"
    (photos / "old").mkdir(parents=True)
    for name in ["a", "old/b", "old/c", "../elsewhere"]:
        write_synced(photos / name, b"x" * MIB)
    os.link(photos / "a", photos / "old/again")
    os.chown(photos / "a", USER.pw_uid, USER.pw_gid)
    run("platterfs", "layout", photos / "old/c", "copies=3")
    said = run("platterfs", "protect", photos).stdout
    assert "2 files here, with 2.0 MiB, have only one copy" in said and "Every file" not in said
    assert "second disk" not in said
    assert "1 file here" in run("platterfs", "protect", photos / "a").stdout
    own = run("platterfs", "protect", photos, user=True).stdout
    assert "1 file here" in own and "other users" in own
    run("bash", "-c", said.splitlines()[-1])
    assert run("platterfs", "protect", photos).stdout == "Every file has its copies.\n"
    assert os.getxattr(photos / "old/c", "user.platterfs.copies") == b"3"
    assert "1 file here" in run("platterfs", "protect", volume.root).stdout


def test_protect_says_that_one_disk_cannot_hold_two_copies(volume):
    write_synced(volume / "file", b"x")
    assert "With a second disk" in run("platterfs", "protect", volume.root).stdout


def test_files_that_are_lost_with_a_disk_are_counted_and_named_by_every_report(workshop):
    volume = workshop.volume(size=SMALL, disks=3)
    for name, device in [("kept", 0), ("one", 2), ("two", 2)]:
        put(volume, name, device)
    mount_without(volume, 2)

    def expect(kind, names):
        found, other = status(volume), {"damaged": "unavailable", "unavailable": "damaged"}[kind]
        assert [file["path"] for file in found[f"{kind}_files"]] == [f"/{name}" for name in names]
        assert (found[f"{kind}_count"], found[f"{other}_count"], found["healthy"]) == (len(names), 0, False)
        assert (metrics(volume.root)[f"{kind}_files"], metrics(volume.root)["healthy"]) == (len(names), 0)
        assert sorted(tell("device", "lost", volume.root).stdout.split()) == [str(volume / name) for name in names]
        assert tell("protect", "--list", volume.root).stdout.split() == [f"/{name}" for name in names]
        for command in "status", "protect", "scrub":
            result = tell(command, volume.root)
            said = result.stdout + result.stderr
            assert result.returncode == 3 and f"{len(names)} file" in said, said
            assert not re.search(r"(?<!Do not )delete", said), said

    expect("unavailable", ["one", "two"])
    run("platterfs", "device", "remove", "--missing", volume.root)
    expect("damaged", ["one", "two"])
    assert "Damaged files: 2\n  /one " in tell("status", volume.root).stdout
    os.unlink(volume / "one")
    expect("damaged", ["two"])
    write_synced(volume / "two", b"restored")
    assert status(volume)["healthy"] and tell("protect", volume.root).returncode == 0


def test_metadata_on_one_disk_of_several_is_not_healthy(workshop):
    volume = workshop.volume(size=SMALL, disks=3)
    volume.unmount()
    with volume.disks[0].hidden():
        rest = workshop.adopt(*volume.disks[1:])
        rest.expect_clean = False
        rest.mount("degraded,ro")
        found, result = status(rest), tell("protect", rest.root)
        assert found["metadata_lacks_copies"] and metrics(rest.root)["metadata_lacks_copies"] == 1
        assert result.returncode == 3 and "is on 1 of the 2 disks" in result.stderr
        rest.unmount()


def test_the_metrics_say_unhealthy_and_exit_with_0_when_the_daemon_is_dead_or_absent(volume):
    alive = run("platterfs", "status", "--prometheus", volume.root).stdout
    (sample,) = re.findall(r"^platterfs_healthy\{.*\} ", alive, re.MULTILINE)
    kill([volume.pid])
    for path in volume.root, f"{volume.root}/":
        result = run("platterfs", "status", "--prometheus", path)
        assert f"{sample}0\n" in result.stdout and "mount" in result.stderr
    assert tell("status", volume.root).returncode == 1
    volume.kill()
    assert metrics(volume.root) == {"healthy": 0, "up": 0}
    volume.mount()


def test_a_lone_mirror_is_reported_while_no_other_disk_has_room_for_the_metadata(workshop):
    volume = workshop.volume(size=SMALL, disks=3)
    with open(volume / "filler", "wb") as file, suppress(OSError):
        for offset in range(0, 3 * SMALL, MIB):
            os.posix_fallocate(file.fileno(), offset, MIB)
    mount_without(volume, 0)
    run("platterfs", "device", "remove", "--missing", volume.root)
    for command in "protect", "status":
        result = tell(command, volume.root)
        assert result.returncode == 3 and "is on 1 of the 2 disks" in result.stdout + result.stderr
    os.unlink(volume / "filler")
    run("platterfs", "device", "balance", volume.root)
    assert tell("protect", volume.root).returncode == 0 and status(volume)["healthy"]


def test_an_outage_of_a_lone_disk_brings_no_advice_to_restore_or_delete(workshop):
    volume = workshop.volume("emulated", size=SMALL, options="noatime")
    write_synced(volume / "file", b"x" * MIB)
    volume.remount()
    run("platterfs", "frag", volume.root)
    volume.disk.tell(f"bad 0 {SMALL}")
    assert run("cat", volume / "file", check=False).returncode
    volume.disk.tell("bad 0 0")
    found = status(volume)
    assert found["damaged_count"] == 0 and not re.search("restore|delete", " ".join(found["advice"]), re.IGNORECASE)
    assert (volume / "file").read_bytes() == b"x" * MIB
