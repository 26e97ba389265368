"""The filesystems that are compared, and a fresh volume of one of them."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from emulated_disk import Disk, hard_disk, run


@dataclass(frozen=True)
class Filesystem:
    name: str
    mkfs: str
    mount: str
    readahead_kib: int = 128


# ext4 is told not to prepare its tables and bitmaps in the background, which would compete with the benchmark.
EXT4_MKFS = "mkfs.ext4 -qF -E nodiscard,lazy_itable_init=1,lazy_journal_init=1"
EXT4_MOUNT = "mount -o noinit_itable,no_prefetch_block_bitmaps"
PLATTERFS = Filesystem("platterfs", "mkfs.platterfs -f", "mount.platterfs")
PEERS = (
    Filesystem("ext4 128K", EXT4_MKFS, EXT4_MOUNT),
    Filesystem("ext4 8M", EXT4_MKFS, f"{EXT4_MOUNT},noatime", 8192),
    Filesystem("XFS 8M", "mkfs.xfs -qfK", "mount -o noatime,allocsize=64m", 8192),
    Filesystem("btrfs", "mkfs.btrfs -qfK", "mount -o noatime,nossd"),
)


class UnavailableError(RuntimeError):
    """The filesystem could not be made or mounted."""


@dataclass
class Volume:
    filesystem: Filesystem
    root: Path
    devices: list[str]
    mount_command: list[str]
    emulated: list[Disk]

    @property
    def is_ours(self) -> bool:
        return self.filesystem.mount == PLATTERFS.mount

    def tell(self, line: str) -> None:
        for disk in self.emulated:
            disk.tell(line)

    @contextmanager
    def untimed(self) -> Iterator[None]:
        self.tell("timing off")
        try:
            yield
        finally:
            self.tell("timing on")

    def mount(self) -> None:
        run(*self.mount_command)

    def unmount(self) -> None:
        if f" {self.root} " in Path("/proc/mounts").read_text(errors="replace"):
            run("umount", self.root)

    def go_cold(self, cache: str = "") -> None:
        """Mounts again, so that no cache holds anything. platterfs then has a cache of that size."""
        with self.untimed():
            self.unmount()
            run("blockdev", "--flushbufs", *self.devices)
        self.mount()
        if cache and self.is_ours:
            run("platterfs", "tune", self.root, f"cache={cache}")
        time.sleep(0.5)
        self.tell("forget")


@contextmanager
def fresh_volume(
    filesystem: Filesystem, drive: str, disks: int = 1, options: str = "", partitions: Sequence[str] = ()
) -> Iterator[Volume]:
    """On emulated disks, unless partitions are given."""
    with ExitStack() as stack:
        emulated = [stack.enter_context(hard_disk(drive)) for _ in range(0 if partitions else disks)]
        for device in partitions[:disks]:
            stack.callback(run, "wipefs", "--all", device)
            stack.callback(run, "blockdev", "--setra", run("blockdev", "--getra", device).strip(), device)
        devices = [*partitions[:disks], *(disk.device for disk in emulated)]
        root = Path(tempfile.mkdtemp(prefix="platterfs-bench-"))
        stack.callback(root.rmdir)

        listed = ",".join(filter(None, [options, *(f"device={device}" for device in devices[1:])]))
        mount = [*filesystem.mount.split(), devices[0], str(root), *(["-o", listed] if listed else [])]
        volume = Volume(filesystem, root, devices, mount, emulated)
        stack.callback(volume.unmount)
        stack.callback(volume.tell, "timing off")
        try:
            with volume.untimed():
                run("blockdev", "--setra", filesystem.readahead_kib * 2, *devices)
                run(*filesystem.mkfs.split(), *devices)
                volume.mount()
        except (OSError, RuntimeError) as error:
            raise UnavailableError(error) from error
        yield volume
