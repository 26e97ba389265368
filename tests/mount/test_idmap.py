"""Idmapped mounts, as container runtimes make them."""

import ctypes
import errno
import os
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import USER, kernel_is_before, run, wait_until
from syscalls import LIBC, checked

pytestmark = pytest.mark.skipif(kernel_is_before(6, 12), reason="FUSE has idmapped mounts from Linux 6.12")

AT_FDCWD, AT_EMPTY_PATH, OPEN_TREE_CLONE, MOUNT_ATTR_IDMAP = -100, 0x1000, 1, 0x100000
SHIFT = 100000


@contextmanager
def idmapped(folder):
    """A detached mount of the folder on which each ID is SHIFT higher. Yields a path to it."""
    holder = subprocess.Popen(["unshare", "--user", "sleep", "infinity"])
    tree = checked(LIBC.open_tree(AT_FDCWD, os.fsencode(folder), OPEN_TREE_CLONE | os.O_CLOEXEC))
    try:
        process = Path(f"/proc/{holder.pid}")
        wait_until(lambda: (process / "comm").read_text() == "sleep\n", "the namespace")
        for name in ("uid_map", "gid_map"):
            (process / name).write_text(f"0 {SHIFT} 65536")
        with open(process / "ns/user") as namespace:
            wanted = struct.pack("4Q", MOUNT_ATTR_IDMAP, 0, 0, namespace.fileno())
            checked(LIBC.mount_setattr(tree, b"", AT_EMPTY_PATH, wanted, ctypes.c_size_t(len(wanted))))
        yield Path(f"/proc/self/fd/{tree}")
    finally:
        os.close(tree)
        holder.kill()
        holder.wait()


@contextmanager
def acting_as(number):
    LIBC.setfsgid(number)
    LIBC.setfsuid(number)
    try:
        yield
    finally:
        LIBC.setfsuid(0)
        LIBC.setfsgid(0)


def owner(path):
    return path.stat().st_uid, path.stat().st_gid


def test_ids_are_shifted_both_ways(workshop):
    volume = workshop.volume(options="allow_idmap")
    (volume / "home").mkdir()
    os.chown(volume / "home", 1000, 1000)
    with idmapped(volume / ".") as shifted:
        assert owner(shifted / "home") == (SHIFT + 1000, SHIFT + 1000)
        with acting_as(SHIFT + 1000):
            (shifted / "home/file").write_text("mine")
        with acting_as(SHIFT + 1001), pytest.raises(PermissionError):
            (shifted / "home/file").write_text("theirs")
    assert owner(volume / "home/file") == (1000, 1000)
    assert (volume / "home/file").read_text() == "mine"


def test_it_takes_the_option(volume):
    with pytest.raises(OSError, match=os.strerror(errno.EINVAL)), idmapped(volume / "."):
        pass


def test_callers_keep_their_rights_and_gain_none(workshop):
    volume = workshop.volume(options="allow_idmap")
    roots, users = volume / "roots", volume / "users"
    for path in (roots, users):
        path.touch()
    os.chown(users, USER.pw_uid, USER.pw_gid)
    roots.chmod(0o6777)
    run("platterfs", "layout", users, "never_defragment=yes", user=True)
    assert run("platterfs", "layout", roots, "never_defragment=yes", user=True, check=False).returncode
    assert run("platterfs", "tune", volume / ".", "commit=9", user=True, check=False).returncode
    run("platterfs", "tune", volume / ".", "commit=9")
    run("fallocate", "-l", "1M", roots)
    assert roots.stat().st_mode & 0o7777 == 0o6777
    run("fallocate", "-l", "2M", roots, user=True)
    assert roots.stat().st_mode & 0o7777 == 0o777
