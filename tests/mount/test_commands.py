"""mkfs.platterfs and mount.platterfs: what they make, and what they refuse without writing."""

import ctypes
import hashlib
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import GIB, KIB, MIB, USER, has_ended, mounts, run, run_json, wait_until

SMALL = 64 * MIB


def digest(path):
    with open(path, "rb") as file:
        return hashlib.sha1(file.read()).hexdigest()


@contextmanager
def untouched(*paths):
    before = list(map(digest, paths))
    yield
    assert list(map(digest, paths)) == before


def assert_refused(result, *words):
    assert result.returncode > 0 and result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith(("mkfs.platterfs: ", "mount.platterfs: "))
    assert all(str(word) in line for word in words), line


def mkfs(*words):
    return run("mkfs.platterfs", *words, check=False)


def capacity(volume):
    status = os.statvfs(volume.root)
    return status.f_blocks * status.f_frsize


def bdi_readahead_kib(volume):
    device = os.stat(volume.root).st_dev
    name = f"{os.major(device)}:{os.minor(device)}{'-fuseblk' if os.major(device) else ''}"
    return int(Path(f"/sys/class/bdi/{name}/read_ahead_kb").read_text())


@pytest.mark.parametrize("size, least", [("64M", 32 * MIB), ("1.5 GiB", GIB), ("15TB", 14 * 10**12)])
def test_mkfs_creates_an_image_of_the_size_asked_for(workshop, size, least):
    image = workshop.new_path("image")
    assert "label my disk" in run("mkfs.platterfs", "--size", size, "-L", "my disk", image).stdout
    assert image.stat().st_blocks * 512 < 256 * MIB
    volume = workshop.adopt(image)
    volume.mount()
    assert least < capacity(volume) <= image.stat().st_size
    assert os.listdir(volume.root) == []


@pytest.mark.parametrize("kind", ["image", "loop"])
def test_mkfs_can_use_a_part_of_a_device(workshop, kind):
    volume = workshop.volume(kind, mkfs=["--size=128M"])
    assert 64 * MIB < capacity(volume) <= 128 * MIB
    assert volume.disk.image.stat().st_size == GIB


@pytest.mark.parametrize(
    "maker, what",
    [
        ("mkfs.ext4 -q", "an ext4 filesystem"),
        ("mkswap", "a swap signature"),
        ("sfdisk", "partition table"),
        ("mkfs.platterfs", "a platterfs filesystem"),
    ],
)
def test_mkfs_overwrites_a_signature_only_when_forced(workshop, maker, what):
    blank, disk = workshop.disk(size=SMALL), workshop.disk(size=SMALL)
    run(*maker.split(), disk, input="label: gpt\n")
    with untouched(blank, disk):
        assert_refused(mkfs(blank, disk), disk, what, "-f")
    run("mkfs.platterfs", "-f", disk)
    assert run("wipefs", "--noheadings", "--output=TYPE", disk).stdout == "jbd\n"
    workshop.adopt(disk).mount()


@pytest.mark.parametrize("block_bytes", [1024, 2048, 4096])
def test_e2fsck_cannot_bring_back_what_was_overwritten(workshop, block_bytes):
    disk = workshop.disk("loop", 4 * GIB)
    run("mkfs.ext4", "-q", "-b", block_bytes, "-O", "^has_journal", "-N", 1000, disk)
    spares = re.findall(r"Backup superblock at (\d+)", run("dumpe2fs", disk).stdout)
    assert len(spares) > 3
    workshop.volume(disks=[disk], mkfs=["-f"], mount=False)
    for flags in [[], *(["-B", block_bytes, "-b", spare] for spare in spares)]:
        assert run("e2fsck", "-y", *flags, disk, check=False).returncode == 8


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--size", "big"], ["--size", "'big'"]),
        (["--size", "63M"], ["too small", "64 MiB"]),
        (["--size", "2P"], ["too large"]),
        (["--size", "1G"], ["too small for --size"]),
        (["-L", "x" * 64], ["label", "63"]),
        (["--turbo"], ["--turbo"]),
    ],
)
def test_mkfs_refuses_bad_arguments(workshop, flags, words):
    disk = workshop.disk("loop", SMALL)
    with untouched(disk):
        assert_refused(mkfs(*flags, disk), *words)


def test_mkfs_refuses_what_cannot_hold_a_volume(workshop, scratch):
    small, good = workshop.disk(size=SMALL - 4 * KIB), workshop.disk(size=SMALL)
    os.mkfifo(scratch / "pipe")
    with untouched(small, good):
        assert_refused(mkfs(small), small, "too small")
        assert_refused(mkfs(good, good), good, "repeated")
        assert_refused(mkfs(good, scratch / "pipe"), "neither a block device nor an image")
        assert_refused(mkfs(scratch / "new\nline"), "new\\x0aline", "--size")
        assert_refused(mkfs("--size=64M", scratch / "new", scratch), "neither")
    assert os.listdir(scratch) == ["pipe"]


def test_mkfs_refuses_a_device_that_another_program_holds(workshop):
    disk = workshop.disk("loop", SMALL)
    holder = os.open(disk, os.O_RDONLY | os.O_EXCL)
    try:
        with untouched(disk):
            assert_refused(mkfs("-f", disk), disk, "in use")
    finally:
        os.close(holder)


@pytest.mark.parametrize("kind, options", [("image", "ro"), ("loop", "rw")])
def test_a_mounted_volume_is_neither_mounted_again_nor_formatted(workshop, kind, options):
    volume = workshop.volume(kind, SMALL, options="ro")
    with untouched(volume.disk):
        assert_refused(mkfs("-f", volume.disk), "in use")
        for disk in {volume.disk.path, volume.disk.image}:
            second = workshop.adopt(disk)
            second.expect_clean = False
            assert_refused(second.mount(options, check=False), disk, "in use")
            assert not second.mounted


def test_a_dead_mount_must_go_before_the_next(block_volume, workshop):
    os.kill(block_volume.pid, signal.SIGKILL)
    wait_until(lambda: all(map(has_ended, block_volume.daemons)), "the daemon to die")
    second = workshop.adopt(block_volume.disk)
    second.expect_clean = False
    assert_refused(second.mount(check=False), "in use", "unmount")
    assert_refused(block_volume.mount(check=False), "unmount")
    block_volume.kill()
    block_volume.mount()


def test_a_mount_straight_after_umount_waits_for_the_old_daemon(volume):
    for turn in range(3):
        data = bytes([turn]) * 32 * MIB
        (volume / "file").write_bytes(data)
        run("umount", volume.root)
        volume.mount()
        assert (volume / "file").read_bytes() == data


@pytest.mark.parametrize("size", [0, 100, SMALL])
def test_mount_refuses_a_device_that_is_not_ours(workshop, size):
    volume = workshop.adopt(workshop.disk(size=size))
    volume.expect_clean = False
    with untouched(volume.disk):
        assert_refused(volume.mount(check=False), volume.disk, "platterfs volume" if size == SMALL else "")


def test_mount_refuses_a_device_that_has_shrunk(workshop):
    volume = workshop.volume(size=2 * SMALL, mount=False)
    volume.disk.resize(SMALL)
    volume.expect_clean = False
    with untouched(volume.disk):
        assert_refused(volume.mount(check=False), volume.disk, "small")


def set_feature(image, offset):
    """Sets the top bit of the feature mask at `offset` in both labels, as platterfs-format(5) describes them."""
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.restype = ctypes.c_uint64
    with open(image, "r+b") as file:
        for place in (0, image.stat().st_size - 4 * KIB):
            label = bytearray(os.pread(file.fileno(), 4 * KIB, place))
            label[offset + 7] |= 0x80
            label[8:16] = checksum(bytes(label[16:]), ctypes.c_size_t(len(label) - 16)).to_bytes(8, "little")
            os.pwrite(file.fileno(), label, place)


@pytest.mark.parametrize(
    "offset, allowed", [(20, ["ro", "rw"]), (28, ["ro"]), (36, [])], ids=["compatible", "read-only", "incompatible"]
)
def test_an_unknown_feature_allows_what_its_mask_says(workshop, offset, allowed):
    volume = workshop.volume(size=SMALL, mount=False)
    volume.expect_clean = False
    set_feature(volume.disk.image, offset)
    with untouched(volume.disk):
        check = volume.fsck("-y", check=False)
        assert check.returncode == 8 and "feature" in check.stderr
        assert_refused(mkfs(volume.disk), "platterfs", "-f")
        for mode in {"ro", "rw"} - set(allowed):
            assert_refused(volume.mount(mode, check=False), volume.disk, "feature")
    for mode in allowed:
        volume.mount(mode)
        assert bool(os.statvfs(volume.root).f_flag & os.ST_RDONLY) == (mode == "ro")
        volume.unmount()


def test_mount_refuses_bad_arguments(workshop, scratch):
    volume = workshop.volume(size=SMALL, mount=False)
    with untouched(volume.disk):
        assert_refused(volume.mount("turbo", check=False), "unknown option", "turbo")
        assert_refused(volume.mount("cache=lots", check=False), "cache", "lots")
        assert_refused(volume.mount("slice=0", check=False), "slice", "4K")
        assert_refused(volume.mount(f"device={scratch}/none", check=False), scratch / "none", "No such file")
        assert_refused(volume.mount(f"trace={volume.disk}", check=False), "would overwrite")
        assert_refused(volume.mount("remount", check=False), "no platterfs volume")
        assert_refused(volume.start("mount.platterfs", volume.disk, scratch / "none", check=False), "mount point")
        assert_refused(volume.start("mount.platterfs", volume.disk, volume.disk, check=False), "not a directory")
        assert_refused(volume.start("mount.platterfs", volume.disk, check=False), "directory")
        volume.start("mount.platterfs", volume.disk, volume.root, "-f", "-s", "-n", "-o", "turbo", "-t", "platterfs")
    assert not volume.mounted


def test_a_write_protected_device_needs_ro(workshop):
    image = workshop.volume(size=SMALL, mount=False).disk
    volume = workshop.adopt(workshop.attach(image, "--read-only"))
    assert_refused(volume.mount(check=False), "read-only", "-o ro")
    volume.mount("ro")
    assert_refused(run("mount.platterfs", volume.disk, volume.root, "-o", "remount,rw", check=False), "read-only")
    assert os.statvfs(volume.root).f_flag & os.ST_RDONLY


def test_the_type_and_source_are_listed(workshop, scratch):
    image = scratch / "a, b\\c.img"
    run("mkfs.platterfs", "--size=64M", image)
    on_image, on_device = workshop.adopt(image), workshop.volume("loop")
    on_image.mount()
    assert {(str(on_image.root), "fuse.platterfs"), (str(on_device.root), "fuseblk.platterfs")} <= set(mounts())
    assert run_json("findmnt", "--json", on_image.root)["filesystems"][0]["source"] == str(image)


def test_remount_reaches_the_kernel_and_the_daemon(any_volume):
    def remount(options, **settings):
        return run("mount.platterfs", any_volume.disk, any_volume.root, "-o", f"remount,{options}", **settings)

    any_volume.remount("ro")
    remount("rw,noexec,kernel_readahead=512K")
    assert os.statvfs(any_volume.root).f_flag & (os.ST_RDONLY | os.ST_NOEXEC) == os.ST_NOEXEC
    assert bdi_readahead_kib(any_volume) == 512
    with open(any_volume / "file", "wb") as file:
        assert_refused(remount("ro", check=False), "open for writing")
        file.write(b"kept")
    assert_refused(remount("ro", check=False, user=True), "only root")
    remount("ro")
    with pytest.raises(OSError, match="Read-only"):
        (any_volume / "other").touch()
    any_volume.kill()
    any_volume.mount()
    assert (any_volume / "file").read_bytes() == b"kept"


@pytest.mark.parametrize("kind, size, kib", [("image", "4M", 4096), ("loop", "0", 0), ("loop", "auto", 128)])
def test_kernel_readahead_is_set_for_the_mount(workshop, kind, size, kib):
    assert bdi_readahead_kib(workshop.volume(kind, options=f"kernel_readahead={size}")) == kib


def test_a_trace_records_the_disk_requests(workshop, scratch):
    volume = workshop.volume(options=f"trace={scratch}/trace.csv")
    (volume / "file").write_bytes(b"x" * 8 * MIB)
    volume.unmount()
    rows = [line.split(",") for line in (scratch / "trace.csv").read_text().splitlines()]
    assert sum(int(row[5]) for row in rows if row[3] == "Write") >= 8 * MIB


def test_in_the_foreground_a_signal_unmounts(workshop):
    volume = workshop.volume("loop", mount=False)
    with volume.in_foreground() as daemon:
        (volume / "file").write_bytes(b"unsynced")
    assert (daemon.returncode, daemon.log) == (0, "") and not volume.mounted
    volume.mount()
    assert (volume / "file").read_bytes() == b"unsynced"


def test_an_ordinary_user_formats_and_mounts_an_image(workshop):
    namespace, home = workshop.namespace(), workshop.new_folder(user=True)
    script = """
        mkfs.platterfs -q --size 64M image
        mkdir mount
        for turn in 1 2; do
            mount.platterfs image mount
            echo $turn >> mount/file
            stat -c %u mount
            cat mount/file
            fusermount3 -u mount
        done
        fsck.platterfs -n image >&2
    """
    result = namespace.run("sh", "-ec", f"cd {home}\n{script}", user=True)
    assert list(map(int, result.stdout.split())) == [USER.pw_uid, 1, USER.pw_uid, 1, 2]
