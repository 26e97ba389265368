"""What real programs have tripped over on other filesystems. The fstab case is in tests/package."""

import ctypes
import errno
import hashlib
import itertools
import mmap
import os
import random
import sqlite3
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harness import GIB, KIB, MIB, USER, kernel_is_before, run, run_json, wait_until, write_synced

libc = ctypes.CDLL(None, use_errno=True)
AT_FDCWD = -100

INSERT_ROWS = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], timeout=60, isolation_level=None)
database.execute("pragma mmap_size = 268435456")
for number in range(500):
    database.execute("insert into rows values (?, ?, randomblob(700))", (sys.argv[2], number))
"""


def digest(path):
    total = hashlib.sha256()
    with open(path, "rb") as file:
        while piece := file.read(MIB):
            total.update(piece)
    return total.hexdigest()


def user_folder(volume):
    folder = volume / "home"
    folder.mkdir()
    os.chown(folder, USER.pw_uid, USER.pw_gid)
    return folder


def test_two_processes_share_a_mapped_sqlite_database(volume):
    path = volume / "shared.db"
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("pragma journal_mode = wal").fetchone() == ("wal",)
        database.execute("create table rows (writer, number, padding, primary key (writer, number))")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda writer: run(sys.executable, "-c", INSERT_ROWS, path, writer), "ab"))
    volume.remount()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("select count(*) from rows").fetchone() == (1000,)
        assert database.execute("pragma integrity_check").fetchone() == ("ok",)


def test_a_user_writes_a_file_that_is_created_read_only(volume):
    folder = user_folder(volume)
    run("sh", "-ec", "umask 222; echo text >file", user=True, cwd=folder)
    assert (folder / "file").stat().st_mode & 0o777 == 0o444
    assert (folder / "file").read_text() == "text\n"
    run("rm", "-f", folder / "file", user=True)
    assert os.listdir(folder) == []


def test_a_user_clones_collects_and_checks_a_git_repository(volume):
    folder = user_folder(volume)
    script = """
        git init -q origin && cd origin
        for round in 1 2 3; do
            for file in $(seq 40); do seq "$round" "${file}00" >"file$file"; done
            git add . && git -c user.name=test -c user.email=test@localhost commit -qm "$round"
        done
        cd .. && git clone -q --no-local origin copy
        git -C copy gc -q --aggressive --prune=now
    """
    settings = {"user": True, "env": {"HOME": folder, "XDG_CONFIG_HOME": folder}}
    run("sh", "-ec", script, cwd=folder, **settings)
    volume.remount()
    run("git", "fsck", "--full", "--strict", cwd=folder / "copy", **settings)
    assert run("git", "rev-list", "--count", "HEAD", cwd=folder / "copy", **settings).stdout == "3\n"
    run("diff", "-r", "--exclude=.git", folder / "origin", folder / "copy")


@pytest.mark.parametrize("size", [32 * MIB, 8 * MIB + 1234])
def test_direct_io_in_large_blocks(any_volume, scratch, size):
    (scratch / "in").write_bytes(random.Random(size).randbytes(size))
    run("dd", f"if={scratch}/in", f"of={any_volume / 'file'}", "bs=8M", "oflag=direct")
    for _ in range(2):
        run("dd", f"if={any_volume / 'file'}", f"of={scratch}/out", "bs=8M", "iflag=direct")
        run("cmp", scratch / "in", scratch / "out")
        any_volume.remount()


def handle_of(path):
    handle = ctypes.create_string_buffer(struct.pack("I", 128), 8 + 128)
    assert libc.name_to_handle_at(AT_FDCWD, bytes(path), handle, ctypes.byref(ctypes.c_int()), 0) == 0
    return handle


def read_by_handle(volume, handle):
    """The file's contents, or an errno."""
    root = os.open(volume.root, os.O_RDONLY)
    descriptor = libc.open_by_handle_at(root, handle, os.O_RDONLY)
    error = ctypes.get_errno()
    os.close(root)
    if descriptor < 0:
        return error
    with open(descriptor, "rb") as file:
        return file.read()


def test_a_file_handle_outlives_the_mount_but_not_the_file(volume):
    (volume / "folder").mkdir()
    path = volume / "folder/file"
    path.write_bytes(b"first")
    handle = handle_of(path)
    volume.remount()
    assert read_by_handle(volume, handle) == b"first"
    path.unlink()
    path.write_bytes(b"second")
    assert read_by_handle(volume, handle) == errno.ESTALE
    volume.remount()
    assert read_by_handle(volume, handle) == errno.ESTALE


def test_the_handle_of_a_file_that_a_crash_took_back_opens_no_other(workshop):
    volume = workshop.volume(options="commit=1000")
    (volume / "first").write_bytes(b"first")
    handle, number = handle_of(volume / "first"), (volume / "first").stat().st_ino
    volume.kill()
    volume.mount()
    (volume / "second").write_bytes(b"second")
    assert (volume / "second").stat().st_ino == number
    assert read_by_handle(volume, handle) == errno.ESTALE


def test_programs_that_size_their_buffers_by_the_file_make_few_requests(volume, scratch):
    (scratch / "lines").write_text("a line that grep finds\n" * 100_000)
    script = f"grep line {scratch}/lines > {volume.root}/found; grep syscw /proc/$$/io"
    writes = int(run("sh", "-c", script).stdout.split()[1])
    assert writes <= (volume / "found").stat().st_size // 8000  # The C library goes no higher than 8 KiB.
    assert (volume / "found").stat().st_blksize == 128 * 1024


def test_a_directory_that_is_opened_by_its_handle_finds_its_path(volume):
    os.makedirs(volume / "one/two/three")
    handle = handle_of(volume / "one/two/three")
    os.rename(volume / "one/two", volume / "moved")
    volume.remount()
    root = os.open(volume.root, os.O_RDONLY)
    folder = libc.open_by_handle_at(root, handle, os.O_RDONLY)
    os.close(root)
    path = os.readlink(f"/proc/self/fd/{folder}")
    os.close(folder)
    assert path == str(volume / "moved/three")


def test_a_copy_taken_straight_after_umount_is_complete(workshop):
    volume = workshop.volume("loop", 640 * MIB)
    piece, written = random.Random(1).randbytes(MIB), hashlib.sha256()
    with open(volume / "file", "wb") as file:
        for number in range(512):
            rotated = piece[number:] + piece[:number]
            file.write(rotated)
            written.update(rotated)
    run("umount", volume.root)
    copy = workshop.new_path("copy")
    run("dd", f"if={volume.disk}", f"of={copy}", "bs=4M", "iflag=direct", "conv=sparse")
    twin = workshop.adopt(copy)
    twin.fsck()
    twin.mount("ro")
    assert digest(twin / "file") == written.hexdigest()


@pytest.mark.skipif(kernel_is_before(6, 18), reason="FUSE gets syncfs from Linux 6.18")
def test_syncfs_makes_everything_durable(workshop):
    volume = workshop.volume("loop", options="commit=300")
    data = random.Random(2).randbytes(3 * MIB + 5)
    (volume / "folder").mkdir()
    (volume / "folder/file").write_bytes(data)
    run("sync", "-f", volume.root)
    volume.kill()
    volume.mount()
    assert (volume / "folder/file").read_bytes() == data


def fill(path):
    with open(path, "wb", buffering=0) as file:
        for size in (MIB, 4 * KIB):
            with pytest.raises(OSError) as failure:
                while True:
                    file.write(b"x" * size)
            assert failure.value.errno == errno.ENOSPC
        os.fsync(file.fileno())


@pytest.mark.parametrize("size", [0, 100, 70_000])
def test_a_volume_that_files_have_filled_gives_all_its_space_back(workshop, size):
    volume = workshop.volume(size=64 * MIB)
    free = os.statvfs(volume.root).f_bfree
    fill(volume / "large")
    os.truncate(volume / "large", (volume / "large").stat().st_size - MIB)
    kept = []
    with pytest.raises(OSError) as failure:
        for number in itertools.count():
            path = volume / f"{number:0250}"
            path.write_bytes(b"x" * size)
            kept.append(path)
    assert failure.value.errno == errno.ENOSPC and kept
    volume.remount()
    assert all(path.read_bytes() == b"x" * size for path in kept)
    run("find", volume.root, "-mindepth", 1, "-delete")
    wait_until(lambda: os.statvfs(volume.root).f_bfree == free, "the space to come back")


def leave_free(volume, size):
    fill(volume / "filler")
    os.truncate(volume / "filler", (volume / "filler").stat().st_size - size)


def test_a_direct_write_that_fits_in_part_says_that_the_volume_is_full(workshop):
    volume = workshop.volume(size=64 * MIB)
    leave_free(volume, 900 * KIB)
    result = run("dd", "if=/dev/zero", f"of={volume / 'file'}", "bs=1M", "oflag=direct", check=False)
    assert "No space left" in result.stderr


@pytest.mark.parametrize("free", [0, 900 * KIB])
def test_a_mapping_over_a_hole_learns_of_a_full_volume_from_msync(workshop, free):
    volume = workshop.volume(size=64 * MIB)
    with open(volume / "sparse", "w+b") as file:
        file.truncate(MIB)
        leave_free(volume, free)
        with mmap.mmap(file.fileno(), 0) as mapping:
            mapping[:] = b"x" * MIB
            with pytest.raises(OSError) as failure:
                mapping.flush()
            assert failure.value.errno == errno.ENOSPC
            (volume / "filler").unlink()
            mapping[:] = b"y" * MIB
            mapping.flush()
    volume.remount()
    assert (volume / "sparse").read_bytes() == b"y" * MIB


# The large file is written in scattered pieces, which takes more metadata for each byte and spares the test's disk.
@pytest.mark.parametrize("size, piece_bytes, step", [(10 * GIB, 64 * KIB, 4 * MIB), (256 * MIB, MIB, MIB)])
def test_fallocated_space_can_be_written_on_a_full_volume(workshop, size, piece_bytes, step):
    volume = workshop.volume(size=size + size // 25 + 128 * MIB)
    before = volume.disk.image.stat().st_blocks
    with open(volume / "reserved", "w+b", buffering=0) as file:
        os.posix_fallocate(file.fileno(), 0, size)
        os.fsync(file.fileno())
        assert (volume.disk.image.stat().st_blocks - before) * 512 < 4 * MIB, "fallocate wrote the range"
        (report,) = run_json("platterfs", "frag", "--json", "--verbose", volume / "reserved")["files"]
        assert report["fragments"] <= 2  # the duplicate of the tree may lie in its way
        for offset in range(0, size, size // 16):
            assert os.pread(file.fileno(), MIB, offset) == bytes(MIB)
        fill(volume / "filler")
        piece = random.Random(3).randbytes(piece_bytes)
        for offset in range(0, size, step):
            assert os.pwrite(file.fileno(), piece, offset) == piece_bytes
        os.fsync(file.fileno())
    volume.remount()
    with open(volume / "reserved", "rb", buffering=0) as file:
        for offset in range(0, size, size // 16):
            assert os.pread(file.fileno(), step, offset) == piece.ljust(step, b"\0")


@pytest.mark.parametrize("ending", ["unmount", "kill"])
@pytest.mark.parametrize("medium", ["writable image", "read-only image", "read-only device"])
def test_a_read_only_mount_writes_nothing(workshop, medium, ending):
    original = workshop.volume(size=64 * MIB)
    write_synced(original / "file", b"kept")
    getattr(original, ending)()
    image = disk = original.disk.image
    before = digest(image), image.stat().st_mtime_ns
    if medium == "read-only image":  # Root ignores a file's mode, but not its mount's.
        disk = workshop.new_path("view")
        disk.touch()
        run("mount", "--bind", "-o", "ro", image, disk)
    elif medium == "read-only device":
        disk = workshop.attach(image, "--read-only")
    volume = workshop.adopt(disk)
    volume.mount("ro")
    assert (volume / "file").read_bytes() == b"kept"
    with pytest.raises(OSError) as failure:
        (volume / "new").touch()
    assert failure.value.errno == errno.EROFS
    volume.unmount()
    assert (digest(image), image.stat().st_mtime_ns) == before
