"""POSIX and Linux behaviour. Where it can, a test looks again after a remount, so that no cache answers."""

import ctypes
import errno
import fcntl
import mmap
import os
import re
import shutil
import signal
import socket
import stat
import struct
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import GIB, KIB, MIB, USER, has_ended, kernel_is_before, marked_processes, run, wait_until
from syscalls import opened

LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD = -100
NOREPLACE, EXCHANGE, WHITEOUT = 1, 2, 4
KEEP_SIZE, PUNCH_HOLE, ZERO_RANGE = 1, 2, 16
FIBMAP = 1
SECOND = 10**9


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def rename(source, target, flags):
    checked(LIBC.renameat2(AT_FDCWD, os.fsencode(source), AT_FDCWD, os.fsencode(target), flags))


def fallocate(file, mode, offset, length):
    checked(LIBC.fallocate64(file, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


@contextmanager
def fails(code):
    with pytest.raises(OSError) as caught:
        yield
    assert caught.value.errno == code


def twice(volume):
    yield
    volume.remount()
    yield


def mode_of(path):
    return stat.S_IMODE(os.lstat(path).st_mode)


def free_bytes(volume):
    status = os.statvfs(volume.root)
    return status.f_bavail * status.f_frsize


def as_user(script, folder):
    return run("sh", "-ec", script, cwd=folder, user=True, check=False).returncode == 0


def test_every_kind_of_node(volume):
    (volume / "file").write_bytes(b"data")
    os.link(volume / "file", volume / "link")
    os.symlink("x" * 4095, volume / "symlink")
    os.makedirs(volume / "folder/below")
    os.mkfifo(volume / "pipe")
    os.mknod(volume / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    os.mknod(volume / "block", stat.S_IFBLK, os.makedev(4095, 1_000_000))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(volume / "socket"))
    for _ in twice(volume):
        kinds = {
            entry.name: stat.filemode(entry.stat(follow_symlinks=False).st_mode)[0] for entry in os.scandir(volume.root)
        }
        assert kinds == {
            "file": "-",
            "link": "-",
            "symlink": "l",
            "folder": "d",
            "pipe": "p",
            "null": "c",
            "block": "b",
            "socket": "s",
        }
        assert os.path.samefile(volume / "file", volume / "link")
        assert [os.stat(volume / name).st_nlink for name in ("file", "folder", "folder/below")] == [2, 3, 2]
        assert os.readlink(volume / "symlink") == "x" * 4095 and os.lstat(volume / "symlink").st_size == 4095
        assert os.stat(volume / "block").st_rdev == os.makedev(4095, 1_000_000)
        assert (volume / "null").read_bytes() == b""


def test_names_are_any_bytes_up_to_255(volume):
    root = os.fsencode(volume.root)
    names = {b"x" * 255, b"\xff\xfe", b"new\nline", b" ", b"...", b"A", b"a"}
    for name in names:
        os.mkfifo(root + b"/" + name)
    with fails(errno.ENAMETOOLONG):
        (volume / ("x" * 256)).touch()
    assert os.statvfs(root).f_namemax == 255
    for _ in twice(volume):
        assert set(os.listdir(root)) == names


def test_a_listing_sees_each_lasting_entry_once_while_the_directory_changes(volume):
    names = [f"file-{number:040}" for number in range(3000)]
    for name in names:
        os.mkfifo(volume / name)
    seen = []
    for entry in os.scandir(volume.root):
        seen.append(entry.name)
        if len(seen) % 2:
            os.unlink(entry.path)
        else:
            os.rename(entry.path, entry.path + "-renamed")
    assert seen == names
    for _ in twice(volume):
        assert os.listdir(volume.root) == [name + "-renamed" for name in names[1::2]]


@pytest.mark.parametrize("moment", [-(2**40) * SECOND + 1, -1, 2**33 * SECOND + 999_999_999])
def test_times_have_nanoseconds_before_1970_and_after_2038(volume, moment):
    (volume / "file").write_bytes(b"dirty")
    os.utime(volume / "file", ns=(moment - 1, moment))
    for _ in twice(volume):
        status = os.stat(volume / "file")
        assert (status.st_atime_ns, status.st_mtime_ns) == (moment - 1, moment)


@pytest.mark.skipif(kernel_is_before(6, 6), reason="FUSE has birth times from Linux 6.6")
def test_the_birth_time_stays(volume):
    before = time.time() - 0.02  # Time stamps come from the kernel, whose clock for them may be a tick behind.
    (volume / "file").touch()
    after = time.time()
    os.utime(volume / "file", (0, 0))
    volume.remount()
    assert before <= float(run("stat", "--format=%.9W", volume / "file").stdout) <= after


@pytest.mark.parametrize(
    "option, updates", [("relatime", [True, False]), ("noatime", [False, False]), ("strictatime", [True, True])]
)
def test_access_times_follow_the_rule_even_for_cached_data(workshop, option, updates):
    def changes_atime(path, access):
        before = os.stat(path).st_atime_ns
        time.sleep(0.011)  # Time stamps may advance only with the kernel's tick.
        access(path)
        return os.stat(path).st_atime_ns != before

    def read_unseen(path):
        with opened(path, os.O_RDONLY | os.O_NOATIME) as file:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
            os.read(file, MIB)

    volume = workshop.volume(options=option)
    path = volume / "file"
    path.write_bytes(b"x" * 64 * KIB)
    assert not changes_atime(path, lambda path: open(path).close())
    assert not changes_atime(path, read_unseen)
    assert [changes_atime(path, Path.read_bytes) for _ in updates] == updates
    assert changes_atime(volume.root, os.listdir) == updates[0]


def test_other_users_are_served_under_the_usual_rules(volume):
    for name, mode in [("sticky", 0o1777), ("shared", 0o2777), ("private", 0o700)]:
        os.mkdir(volume / name)
        os.chown(volume / name, 0, 4242)
        os.chmod(volume / name, mode)
        (volume / name / "theirs").write_text("text")
    assert as_user("cat sticky/theirs; touch sticky/mine; rm sticky/mine; mkdir shared/folder", volume.root)
    for script in ("cat private/theirs", "rm -f sticky/theirs", "echo >> shared/theirs", "touch new"):
        assert not as_user(script, volume.root)
    status = os.stat(volume / "shared/folder")
    assert (status.st_uid, status.st_gid, mode_of(volume / "shared/folder")) == (USER.pw_uid, 4242, 0o2755)


CHANGES = [
    "echo >> file",
    ": > file",
    "truncate -s 1 file",
    "fallocate -l 1M file",
    "dd if=/dev/zero of=file bs=4k count=1 oflag=direct conv=notrunc",
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_by_a_user_clears_suid_and_one_by_root_does_not(volume, change):
    path = volume / "file"
    path.write_bytes(b"program")
    os.chmod(path, 0o6777)
    run("sh", "-ec", change, cwd=volume.root)
    assert mode_of(path) == 0o6777
    assert as_user(change, volume.root)
    assert run("stat", "--format=%a", path).stdout == "777\n"  # asks for the mode alone, which the kernel caches
    volume.remount()
    assert mode_of(path) == 0o777


def test_any_change_clears_capabilities(volume):
    path = volume / "file"
    for change in [*CHANGES, "chown 1 file"]:
        path.write_bytes(b"program")
        os.setxattr(path, "security.capability", struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0))
        run("sh", "-ec", change, cwd=volume.root)
        assert os.listxattr(path) == [], change


@pytest.mark.parametrize("options, user", [("", 0), ("nosuid", USER.pw_uid)])
def test_suid_programs_run_unless_forbidden(workshop, options, user):
    volume = workshop.volume(options=options)
    os.chmod(shutil.copy(shutil.which("id"), volume.root), 0o4755)
    assert int(run(volume / "id", "-u", user=True).stdout) == user


def test_xattrs(volume):
    path = volume / "file"
    path.touch()
    values = {f"user.{size}": os.urandom(size) for size in (0, 1, 1024, 1025, 65536)}
    values |= {"user." + "n" * 250: b"long name", "trusted.a": b"for root", "security.a": b"label"}
    for name, value in values.items():
        os.setxattr(path, name, b"old" * 2000, os.XATTR_CREATE)
        os.setxattr(path, name, value, os.XATTR_REPLACE)
    os.setxattr(path, "user.gone", b"x")
    os.removexattr(path, "user.gone")
    for _ in twice(volume):
        assert {name: os.getxattr(path, name) for name in os.listxattr(path)} == values
    with fails(errno.EEXIST):
        os.setxattr(path, "user.1", b"", os.XATTR_CREATE)
    with fails(errno.ENODATA):
        os.setxattr(path, "user.gone", b"", os.XATTR_REPLACE)
    with fails(errno.ENODATA):
        os.removexattr(path, "user.gone")
    with fails(errno.EOPNOTSUPP):
        os.setxattr(path, "other.a", b"")
    listing = run("getfattr", "--match=-", path, user=True).stdout
    assert "user.1" in listing and "trusted.a" not in listing


def test_an_acl_is_enforced_and_follows_the_mode(volume):
    path = volume / "file"
    path.write_text("text")
    os.chmod(path, 0o600)
    run("setfacl", "-m", f"user:{USER.pw_uid}:rw", path)
    for _ in twice(volume):
        assert mode_of(path) == 0o660 and as_user("echo >> file", volume.root)
    os.chmod(path, 0o640)
    for _ in twice(volume):
        assert as_user("cat file", volume.root) and not as_user("echo >> file", volume.root)
    run("setfacl", "--remove-all", path)
    assert os.listxattr(path) == [] and not as_user("cat file", volume.root)


def test_a_default_acl_is_inherited_in_place_of_the_umask(volume):
    run("setfacl", "--default", "-m", f"user:{USER.pw_uid}:rwx,other::-", volume.root)
    run("sh", "-ec", "umask 077; mkdir folder; touch folder/file; ln -s file folder/symlink", cwd=volume.root)
    for _ in twice(volume):
        assert [mode_of(volume / name) for name in ("folder", "folder/file", "folder/symlink")] == [0o770, 0o660, 0o777]
        assert os.listxattr(volume / "folder/file") == ["system.posix_acl_access"]
        assert as_user("echo >> folder/file", volume.root)


@pytest.mark.parametrize("group, mode", [(USER.pw_gid, 0o2775), (4242, 0o775)])
def test_an_acl_clears_sgid_for_an_owner_outside_the_group(volume, group, mode):
    (volume / "file").touch()
    os.chown(volume / "file", USER.pw_uid, group)
    os.chmod(volume / "file", 0o2755)
    assert as_user("setfacl -m user:1:rwx file", volume.root)
    assert mode_of(volume / "file") == mode


def test_renameat2(volume):
    os.makedirs(volume / "one/folder")
    os.mkdir(volume / "two")
    (volume / "two/file").write_text("text")
    with fails(errno.EEXIST):
        rename(volume / "two/file", volume / "one/folder", NOREPLACE)
    rename(volume / "one/folder", volume / "two/file", EXCHANGE)
    rename(volume / "one/folder", volume / "one/moved", WHITEOUT | NOREPLACE)
    for _ in twice(volume):
        assert (volume / "one/moved").read_text() == "text" and (volume / "two/file").is_dir()
        assert (volume / "one/folder").is_char_device() and os.stat(volume / "one/folder").st_rdev == 0
        assert [os.stat(volume / name).st_nlink for name in ("one", "two")] == [2, 3]


@pytest.mark.parametrize("how", ["unlink", "rename", "tmpfile"])
def test_a_file_without_a_name_lives_until_it_is_closed(volume, how):
    free, data = free_bytes(volume), os.urandom(16 * MIB)
    with opened(volume.root, os.O_RDWR | os.O_TMPFILE) if how == "tmpfile" else opened(volume / "file") as file:
        if how == "unlink":
            os.unlink(volume / "file")
        elif how == "rename":
            os.mkfifo(volume / "other")
            os.rename(volume / "other", volume / "file")
        os.write(file, data)
        os.fsync(file)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.fstat(file).st_nlink == 0 and os.pread(file, len(data), 0) == data
        assert free_bytes(volume) <= free - len(data)
    wait_until(lambda: free_bytes(volume) > free - MIB, "the space to come back")


def test_a_tmpfile_can_be_given_a_name(volume):
    with opened(volume.root, os.O_RDWR | os.O_TMPFILE) as file, opened("/proc/self/fd", os.O_RDONLY) as descriptors:
        os.write(file, b"data")
        assert os.listdir(volume.root) == []
        os.link(str(file), volume / "file", src_dir_fd=descriptors, follow_symlinks=True)
    for _ in twice(volume):
        assert (volume / "file").read_bytes() == b"data" and os.stat(volume / "file").st_nlink == 1


def test_holes_are_found_and_cost_nothing(volume):
    with opened(volume / "file") as file:
        os.pwrite(file, b"x" * 8 * KIB, 5000 * GIB)
        os.ftruncate(file, 2**63 - 1)
    for _ in twice(volume):
        with opened(volume / "file") as file:
            assert os.fstat(file).st_blocks == 16
            assert os.lseek(file, 0, os.SEEK_HOLE) == 0
            assert os.lseek(file, 0, os.SEEK_DATA) == 5000 * GIB
            assert os.lseek(file, 5000 * GIB, os.SEEK_HOLE) == 5000 * GIB + 8 * KIB
            assert os.pread(file, 4, 5000 * GIB - 2) == b"\0\0xx"
            with fails(errno.ENXIO):
                os.lseek(file, 5001 * GIB, os.SEEK_DATA)


@pytest.mark.parametrize(
    "mode, size, zeroes, blocks",
    [
        (0, 64 * KIB, False, 16),
        (KEEP_SIZE, 32 * KIB, False, 16),
        (ZERO_RANGE, 64 * KIB, True, 16),
        (ZERO_RANGE | KEEP_SIZE, 32 * KIB, True, 16),
        (PUNCH_HOLE | KEEP_SIZE, 32 * KIB, True, 2),
    ],
)
def test_fallocate_modes(volume, mode, size, zeroes, blocks):
    data = os.urandom(32 * KIB)
    with opened(volume / "file") as file:
        os.write(file, data)
        fallocate(file, mode, 5000, 64 * KIB - 5000)
    for _ in twice(volume):
        assert (volume / "file").read_bytes() == (data[:5000] if zeroes else data).ljust(size, b"\0")
        assert os.stat(volume / "file").st_blocks == 8 * blocks


def test_a_shared_mapping_needs_no_msync(any_volume):
    with opened(any_volume / "file") as file:
        os.ftruncate(file, 3 * MIB)
        mapping = mmap.mmap(file, 0)
    with mapping:
        mapping[MIB - 2 : MIB + 2] = b"data"
    any_volume.remount()
    assert (any_volume / "file").read_bytes() == bytes(MIB - 2) + b"data" + bytes(2 * MIB - 2)


def test_sigterm_saves_what_a_mapping_holds(volume):
    with opened(volume / "file") as file:
        os.ftruncate(file, 32 * MIB)
        mapping = mmap.mmap(file, 0)
    # Every other page, so that there are more writes than the kernel sends at once.
    offsets = range(0, 32 * MIB, 8 * KIB)
    with mapping:
        for offset in offsets:
            mapping[offset : offset + 4] = b"data"
        os.kill(volume.pid, signal.SIGTERM)
        wait_until(lambda: all(map(has_ended, volume.daemons)), "the daemon to end")
    assert not volume.mounted
    volume.mount()
    saved = (volume / "file").read_bytes()
    assert {saved[offset : offset + 4] for offset in offsets} == {b"data"}


@pytest.mark.parametrize("options, flag", [("", os.O_SYNC), ("", os.O_DSYNC), ("sync", 0)])
def test_synchronous_writes_outlive_the_daemon(workshop, options, flag):
    volume = workshop.volume(options=f"commit=600,{options}")
    with opened(volume / "file", os.O_WRONLY | os.O_CREAT | flag) as file:
        os.write(file, b"x" * 100_000)
    volume.kill()
    volume.mount()
    assert (volume / "file").read_bytes() == b"x" * 100_000


def test_locks_keep_others_out(volume):
    whole = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 0, 0, 0)
    with opened(volume / "file") as first, opened(volume / "file") as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        fcntl.fcntl(first, fcntl.F_OFD_SETLK, whole)
        with fails(errno.EAGAIN):
            fcntl.flock(second, fcntl.LOCK_SH | fcntl.LOCK_NB)
        with fails(errno.EAGAIN):
            fcntl.lockf(second, fcntl.LOCK_SH | fcntl.LOCK_NB)


def test_fibmap_names_the_blocks_that_hold_the_data(block_volume):
    data = os.urandom(4 * KIB)
    with opened(block_volume / "file") as file:
        os.pwrite(file, data, 8 * KIB)
        hole, block = (struct.unpack("i", fcntl.ioctl(file, FIBMAP, struct.pack("i", at)))[0] for at in (1, 2))
    block_volume.unmount()
    with opened(block_volume.disk.image, os.O_RDONLY) as image:
        assert hole == 0 and os.pread(image, 4 * KIB, block * 4 * KIB) == data


@contextmanager
def stalled(workshop):
    """Stops the workshop's emulated disk, so that no command completes."""
    pids = [pid for n in range(workshop.count + 1) for pid in marked_processes(workshop.folder / f"emulator{n}")]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def test_blocked_reads_do_not_hold_up_other_requests(workshop):
    readers = 40
    volume = workshop.volume("emulated")
    for number in range(readers):
        (volume / str(number)).write_bytes(b"x" * 4 * MIB)
    volume.remount()
    os.listdir(volume.root)
    threads = Path(f"/proc/{volume.pid}/task")
    with stalled(workshop):
        jobs = [subprocess.Popen(["cksum", volume / str(n)], stdout=subprocess.PIPE) for n in range(readers)]
        wait_until(lambda: len(os.listdir(threads)) > readers, "a thread for each read")
        run("stat", "--cached=never", volume / "0", seconds=20)
        assert all(job.poll() is None for job in jobs)
    assert len({job.communicate()[0].split()[0] for job in jobs}) == 1


def test_many_large_writers_leave_the_daemon_within_its_memory(workshop):
    volume = workshop.volume(size=2 * GIB, options="cache=32M")
    script = "for n in $(seq 100); do dd if=/dev/zero of=$n bs=1M count=4 status=none & done; wait; cat * | wc -c"
    assert int(run("sh", "-ec", script, cwd=volume.root).stdout) == 400 * MIB
    resident = int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{volume.pid}/status").read_text())[1]) * KIB
    sanitized = re.search("[at]san", Path(f"/proc/{volume.pid}/maps").read_text())
    assert sanitized or resident <= (32 + 96) * MIB
