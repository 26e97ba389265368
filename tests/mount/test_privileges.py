"""Set-user-ID, set-group-ID and file capabilities, and the daemon's own standing with the kernel."""

import os
import stat
import struct
import subprocess

import pytest

from harness import MARK, USER, as_user, mounts, run, wait_until
from syscalls import opened

CAPABILITY = "security.capability"
CALLERS = {
    "root": [],
    "root without capabilities": ["setpriv", "--bounding-set=-all", "--inh-caps=-all"],
    "user": as_user(),
}
CHOWN_NOTHING = ["perl", "-e", "chown -1, -1, 'file'"]
CHANGES = [
    "echo >> file",
    ": > file",
    "fallocate -l 1M file",
    "fallocate --punch-hole -l 1 file",
    "dd if=/dev/zero of=file bs=4k count=1 oflag=direct conv=notrunc",
    "cp other file",
]


def make_file(volume, mode, owner=0, group=0, capable=False):
    path = volume / "file"
    path.write_bytes(b"program")
    os.chown(path, owner, group)
    os.chmod(path, mode)
    if capable:
        os.setxattr(path, CAPABILITY, struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0))
    return path


def mode_of(path):
    """Asks for the mode alone, which the kernel caches."""
    mode = int(run("stat", "--format=%a", path).stdout, 8)
    assert mode == stat.S_IMODE(os.stat(path).st_mode)
    return mode


@pytest.mark.parametrize(
    "caller, owner, mode",
    [
        ("user", 0, 0o6755),
        ("user", USER.pw_uid, 0o755),
        ("root", USER.pw_uid, 0o755),
        ("root without capabilities", USER.pw_uid, 0o6755),
        ("root without capabilities", 0, 0o755),
    ],
)
def test_a_chown_of_nothing_clears_setid_only_for_one_who_may_chmod(volume, caller, owner, mode):
    for flags in (os.O_RDONLY, os.O_RDWR):
        path = make_file(volume, 0o6755, owner)
        with opened(path, flags):
            run(*CALLERS[caller], *CHOWN_NOTHING, cwd=volume.root)
        assert mode_of(path) == mode


@pytest.mark.parametrize("capable", [False, True], ids=["plain", "with capabilities"])
@pytest.mark.parametrize("caller", CALLERS)
def test_a_change_clears_setid_unless_the_caller_has_cap_fsetid(volume, caller, capable):
    (volume / "other").write_text("other")
    for owner in (0, USER.pw_uid):
        for change in CHANGES:
            path = make_file(volume, 0o6777, owner, capable=capable)
            run(*CALLERS[caller], "sh", "-ec", change, cwd=volume.root)
            assert (mode_of(path), os.listxattr(path)) == (0o6777 if caller == "root" else 0o777, []), (change, owner)


@pytest.mark.parametrize(
    "caller, group, mode",
    [("user", USER.pw_gid, 0o2666), ("user", 4242, 0o666), ("root without capabilities", 4242, 0o666)],
)
def test_setgid_without_execute_is_cleared_only_by_an_outsider(volume, caller, group, mode):
    (volume / "other").write_text("other")
    for change in CHANGES:
        path = make_file(volume, 0o2666, 1, group)
        run(*CALLERS[caller], "sh", "-ec", change, cwd=volume.root)
        assert mode_of(path) == mode, change


@pytest.mark.parametrize("caller, mode", [("root", 0o2775), ("root without capabilities", 0o775)])
def test_an_acl_clears_setgid_unless_root_has_cap_fsetid(volume, caller, mode):
    path = make_file(volume, 0o2755, 0, 4242)
    run(*CALLERS[caller], "setfacl", "-m", "user:1:rwx", path)
    assert mode_of(path) == mode


def test_the_daemon_asks_to_be_spared_when_memory_runs_out(workshop, scratch):
    """A file stands in for the kernel's setting, which root cannot lower in a container."""
    volume = workshop.volume(mount=False)
    setting = scratch / "oom_score_adj"
    setting.touch()
    script = 'mount --bind "$1" /proc/$$/oom_score_adj; exec mount.platterfs "$2" "$3" -o foreground'
    command = ["unshare", "--mount", "sh", "-ec", script, "sh", setting, volume.disk, volume.root]
    with subprocess.Popen(command, env=os.environ | {MARK: str(volume.root)}) as daemon:
        try:
            wait_until(lambda: any(folder == str(volume.root) for folder, _ in mounts(daemon.pid)), "the mount")
        finally:
            daemon.terminate()
    assert setting.read_text().strip() == "-1000"
