"""Who may steer a volume, and through which mount."""

import errno
import json
import os
import sys

import pytest

from harness import MIB, USER, as_user, run, run_json

NO_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
CALLERS = {
    "no capabilities": NO_CAPABILITIES,
    "own user namespace": ["unshare", "--user", "--map-root-user"],
    "ordinary user": as_user(),
}
FOR_ADMINISTRATORS = [
    "compact_start",
    "set_options",
    "drop_cache",
    "calibrate",
    "scrub",
    "links",
    "reset_errors",
    "set_draining",
    "device_offline",
    "grow",
    "set_label",
    "device_add",
    "remove_start",
    "balance_start",
    "remove_missing",
    "unsafe",
]
FOR_OWNERS = ["set_layout", "stripe", "defrag_start", "pack_start"]

# Sends requests by itself, since a check in the command would stop nobody.
SEND = """
import fcntl, json, os, struct, sys
file = os.open(sys.argv[1], os.O_RDONLY)
for text in sys.argv[2:]:
    message = bytearray(struct.pack("II16000s", len(text), 0, text.encode()))
    fcntl.ioctl(file, 1 << 30 | len(message) << 16 | 0xF701, message)
    fcntl.ioctl(file, 2 << 30 | len(message) << 16 | 0xF702, message)
    print(message[8 : 8 + struct.unpack_from("I", message)[0]].decode())
"""


def errors(caller, path, *requests):
    output = run(*caller, "/usr/bin/python3", "-c", SEND, path, *map(json.dumps, requests)).stdout
    return [json.loads(line).get("errno", 0) for line in output.splitlines()]


def bind(workshop, folder, mode):
    place = workshop.new_folder("bind")
    run("mount", "--bind", "-o", mode, folder, place)
    return place


@pytest.fixture
def share(workshop):
    """Binds a subfolder of a volume of two disks. Its files belong to that caller, as does `outside`."""
    volume, places = workshop.volume(size=128 * MIB, disks=2), []

    def make(caller, mode):
        (volume / "a folder").mkdir()
        for name in ("a folder/one", "a folder/two", "outside"):
            (volume / name).write_bytes(bytes(MIB))
            os.chown(volume / name, USER.pw_uid if caller == "ordinary user" else 0, 0)
        places.append(bind(workshop, volume / "a folder", mode))
        return volume, places[0]

    yield make
    run("umount", *places)


@pytest.mark.parametrize("caller", CALLERS)
def test_nothing_changes_through_a_read_only_bind_mount(share, caller):
    volume, place = share(caller, "ro")
    words, file = CALLERS[caller], place / "one"
    for command in (["layout", file, "zone=inner"], ["tune", place, "checksums=off"], ["device", "remove", place, 1]):
        assert run(*words, "platterfs", *command, check=False).returncode == 1
    assert run(*words, "setfattr", "-n", "user.platterfs.zone", "-v", "inner", file, check=False).returncode == 1
    assert set(errors(words, file, *({"request": name} for name in FOR_ADMINISTRATORS))) == {errno.EPERM}
    assert set(errors(words, file, *({"request": name} for name in FOR_OWNERS))) == {errno.EROFS}
    assert os.getxattr(file, "user.platterfs.zone") == b"outer"
    assert run_json("platterfs", "tune", "--json", volume.root)["options"]["checksums"] == "on"
    run(*words, "platterfs", "frag", place)


@pytest.mark.parametrize("caller", CALLERS)
def test_a_writable_bind_mount_reaches_its_own_files_and_no_others(share, caller):
    volume, place = share(caller, "rw")
    words = CALLERS[caller]
    run(*words, "platterfs", "layout", place / "one", "zone=inner")
    one, two, outside = (path.stat().st_ino for path in (place / "one", place / "two", volume / "outside"))
    stripes = ({"request": "stripe", "unit": MIB, "inodes": [one, other]} for other in (outside, two))
    assert errors(words, place, *stripes, {"request": "drop_cache"}) == [errno.EPERM, 0, errno.EPERM]
    report = run(*words, "platterfs", "stat", "--json", place).stdout
    assert "/one" in report and "outside" not in report


def test_real_root_keeps_its_commands_through_any_mount(share):
    _, place = share("root", "ro")
    run("platterfs", "layout", place / "one", "zone=inner")
    run("platterfs", "tune", place, "checksums=off")
    assert "outside" in run("platterfs", "stat", "--json", place).stdout


def test_root_without_capabilities_is_an_ordinary_user(volume):
    file = volume / "file"
    file.touch()
    os.chown(file, USER.pw_uid, USER.pw_gid)
    file.chmod(0o666)
    os.setxattr(file, "trusted.secret", b"1")
    setting = ["setfattr", "-n", "user.platterfs.zone", "-v", "inner", file]
    removal = ["setfattr", "-x", "user.platterfs.zone", file]
    remount = ["mount.platterfs", volume.disk, volume.root, "-o", "remount,checksums=off"]
    for command in (setting, removal, remount, ["platterfs", "layout", file, "zone=inner"]):
        assert run(*NO_CAPABILITIES, *command, check=False).returncode
    assert run_json("platterfs", "tune", "--json", volume.root)["options"]["checksums"] == "on"
    listing = [sys.executable, "-c", "import os, sys; print(os.listxattr(sys.argv[1]))", file]
    assert "secret" in run(*listing).stdout and "secret" not in run(*NO_CAPABILITIES, *listing).stdout
    run(*setting)
