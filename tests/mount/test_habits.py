"""What an administrator expects from other filesystems: chattr, labels, ext4's options, time stamps and messages."""

import errno
import mmap
import os
import socket
import subprocess
import time

import pytest

from harness import BUILD, MIB, USER, run

NETLINK_KOBJECT_UEVENT = 15


def flags_of(path):
    return run("lsattr", "-d", path).stdout.split()[0].replace("-", "")


def is_refused(attempt):
    """With EPERM. Otherwise it must work."""
    try:
        attempt()
    except OSError as error:
        assert error.errno == errno.EPERM
        return True
    return False


def allowed_of(attempts):
    return {name for name, attempt in attempts.items() if not is_refused(attempt)}


@pytest.mark.parametrize(
    ("flag", "allowed"), [("i", set()), ("a", {"open to append", "append", "touch", "preallocate"})]
)
def test_a_protected_file_refuses_changes(volume, flag, allowed):
    file, other = volume / "file", volume / "other"
    file.write_bytes(b"kept")
    other.touch()
    os.setxattr(file, "user.old", b"1")
    with open(file, "r+b", buffering=0) as early:
        run("chattr", f"+{flag}", file)
        attempts = {
            "open to write": lambda: open(file, "r+b").close(),
            "open to append": lambda: open(file, "ab").close(),
            "open to empty": lambda: os.close(os.open(file, os.O_WRONLY | os.O_APPEND | os.O_TRUNC)),
            "overwrite": lambda: os.pwrite(early.fileno(), b"X", 0),
            "append": lambda: os.pwrite(early.fileno(), b"+", 4),
            "preallocate": lambda: os.posix_fallocate(early.fileno(), 0, 1),
            "truncate": lambda: early.truncate(0),
            "touch": lambda: os.utime(file),
            "backdate": lambda: os.utime(file, (1, 1)),
            "chmod": lambda: file.chmod(0o600),
            "chown": lambda: os.chown(file, 1, 1),
            "set an xattr": lambda: os.setxattr(file, "user.new", b"1"),
            "remove an xattr": lambda: os.removexattr(file, "user.old"),
            "link": lambda: os.link(file, volume / "link"),
            "rename": lambda: file.rename(volume / "new"),
            "replace": lambda: other.rename(file),
            "unlink": file.unlink,
        }
        assert allowed_of(attempts) == allowed
    assert run("fallocate", "--punch-hole", "--length=2", file, check=False).returncode
    assert "chattr" in run("platterfs", "layout", file, "zone=inner", check=False).stderr
    assert file.read_bytes() == (b"kept+" if allowed else b"kept")
    volume.remount()
    assert (flags_of(file), file.read_bytes()) == (flag, b"kept+" if allowed else b"kept")
    run("chattr", f"-{flag}", file)
    file.unlink()


@pytest.mark.parametrize(("flag", "allowed"), [("i", set()), ("a", {"create", "mkdir", "link", "move in"})])
def test_a_protected_folder_keeps_its_entries(volume, flag, allowed):
    folder, outside = volume / "folder", volume / "outside"
    folder.mkdir()
    (folder / "old").touch()
    outside.touch()
    run("chattr", f"+{flag}", folder)
    attempts = {
        "create": (folder / "new").touch,
        "mkdir": (folder / "sub").mkdir,
        "link": lambda: os.link(outside, folder / "link"),
        "replace": lambda: outside.rename(folder / "old"),
        "move in": lambda: outside.rename(folder / "moved"),
        "move out": lambda: (folder / "old").rename(volume / "taken"),
        "unlink": (folder / "old").unlink,
    }
    assert allowed_of(attempts) == allowed
    (folder / "old").write_text("its files are not protected")


def test_protection_keeps_earlier_stores_into_a_mapping_and_refuses_later_ones(volume):
    (volume / "file").write_bytes(bytes(4096))
    # Starting chattr after the store would close a copy of the descriptor, and so write the page back.
    words = ["sh", "-c", 'read -r _; chattr +i "$0"', volume / "file"]
    with (
        subprocess.Popen(words, stdin=subprocess.PIPE) as chattr,
        open(volume / "file", "r+b") as file,
        mmap.mmap(file.fileno(), 0) as mapping,
    ):
        mapping[:5] = b"early"
        chattr.communicate(b"\n")
        mapping[:5] = b"later"
        with pytest.raises(OSError):
            mapping.flush()
    volume.remount()
    assert (volume / "file").read_bytes()[:5] == b"early"


def test_only_root_protects_and_other_flags_are_refused(volume):
    file = volume / "file"
    file.touch()
    os.chown(file, USER.pw_uid, USER.pw_gid)
    assert run("chattr", "+i", file, user=True, check=False).returncode
    assert "not supported" in run("chattr", "+c", file, check=False).stderr
    assert flags_of(file) == ""


def test_a_new_label_reaches_every_member_and_udev(workshop):
    volume = workshop.volume("loop", 64 * MIB, disks=2, mkfs=["-L", "old"])
    assert run("platterfs", "label", volume.root, user=True).stdout == "old\n"
    assert "only root" in run("platterfs", "label", volume.root, "mine", user=True, check=False).stderr
    assert "too long" in run("platterfs", "label", volume.root, "x" * 64, check=False).stderr
    (identify,) = (path for path in (BUILD / "tools").rglob("*identify") if path.is_file())
    for disk in volume.disks:
        assert "ID_FS_LABEL=old\n" in run(identify, disk).stdout
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_KOBJECT_UEVENT) as events:
        events.bind((0, 1))
        events.settimeout(10)
        assert run("platterfs", "label", volume.root, "new").stderr == ""
        awaited = {f"change@/devices/virtual/block/{disk.path.name}".encode() for disk in volume.disks}
        while awaited:
            awaited.discard(events.recv(8192).split(b"\0")[0])
    for disk in volume.disks:
        assert "ID_FS_LABEL=new\n" in run(identify, disk).stdout
    volume.remount()
    assert run("platterfs", "label", volume.root).stdout == "new\n"


def test_a_label_that_reached_only_one_copy_is_no_damage(volume):
    with open(volume.disk, "r+b", buffering=0) as image:
        first_copy = image.read(4096)
        run("platterfs", "label", volume.root, "new")
        volume.unmount()
        os.pwrite(image.fileno(), first_copy, 0)
    volume.fsck()


def test_the_options_of_an_ext4_line_work(workshop):
    context = 'context="system_u:object_r:tmp_t:s0:c1,c2"'
    volume = workshop.volume(options=f"errors=remount-ro,data=ordered,nosymfollow,{context}")
    (volume / "file").touch()
    (volume / "link").symlink_to("file")
    with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
        (volume / "link").read_text()
    run("mount.platterfs", volume.disk, volume.root, "-o", "remount,symfollow")
    assert (volume / "link").read_text() == ""
    assert "must be remount-ro" in volume.mount("errors=panic", check=False).stderr


@pytest.mark.parametrize("names", [100, 1])
def test_time_stamps_are_in_order_with_another_filesystems(volume, scratch, names):
    """The kernel gives a new file a coarse stamp, and may give a fine one to a file whose last was seen."""
    stamps = []
    for number in range(100):
        for folder in (scratch, volume.root):
            path = folder / str(number % names)
            path.touch()
            stamps.append(path.stat().st_mtime_ns)
            time.sleep(0.0002)
    assert stamps == sorted(stamps)


def test_the_holders_of_a_dead_mount_are_named(block_volume):
    with open(block_volume / "file", "w") as file:
        holder = subprocess.Popen(["sleep", "60"], stdout=file)
    try:
        block_volume.kill()
        message = block_volume.mount(check=False).stderr
        assert f"{holder.pid} (sleep)" in message and "it is mounted" not in message
    finally:
        holder.kill()
        holder.wait()
    block_volume.mount()


@pytest.mark.parametrize(("sector", "warned"), [(63, True), (2048, False)])
def test_mkfs_warns_of_a_misaligned_partition(workshop, scratch, sector, warned):
    device = workshop.attach(workshop.disk(size=128 * MIB), "--partscan")
    run("addpart", device, 1, sector, 100 * MIB // 512)
    with open(f"/sys/class/block/{os.path.basename(device)}p1/dev") as numbers:
        run("mknod", scratch / "partition", "b", *numbers.read().strip().split(":"))
    assert ("misaligned" in run("mkfs.platterfs", scratch / "partition").stderr) == warned
