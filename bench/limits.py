"""`platterfs-bench all limits`: what must hold at any size, measured at one size and ten times it.

Each measurement makes its own volume, of sparse images in memory or of emulated disks, and returns its figures by key.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emulated_disk import hard_disk, run, wait_until

PROGRAM = os.environ.get("PLATTERFS_BENCH", "platterfs-bench")
GB, TB, MIB = 10**9, 10**12, 2**20
CACHE = "cache=16M"
FSCK_MEMORY = "--memory=8M"
NODE_BYTES = 32768
TITLE = f"Scale: limits and waits, with {CACHE}"
LINES = {  # the heading of each key, and its decimals
    "disk_tb": ("size of a disk, TB", 2),
    "room_percent": ("room on it, % of that", 2),
    "data_begins_gb": ("data begins at, GB", 2),
    "growth_percent": ("3 disks after a small start: % of df that can be allocated", 1),
    "fallocate_tb": ("fallocate on 8 disks, TB", 1),
    "fallocate_s": ("  takes, s", 1),
    "fallocate_wait_ms": ("  others wait, ms", 0),
    "df_ms": ("  df after deleting it, ms", 0),
    "delete_wait_ms": ("  others wait for the deletion, ms", 0),
    "huge_stall_ms": ("  longest stall, processor ms", 0),
    "files": ("files in one directory", 0),
    "stat_wait_ms": ("  others wait beside stat and platterfs stat, ms", 0),
    "files_stall_ms": ("  longest stall, processor ms", 0),
    "lost_read_us": ("  reading a lost one, processor µs", 0),
    "tree_mib": ("tree, MiB", 0),
    "changes": ("  scattered changes", 0),
    "checkpoint_s": ("  their checkpoint, s", 1),
    "recovery_s": ("  or the mount after a crash, s", 1),
    "mirror_mib": ("  a new mirror takes, MiB", 0),
    "fsck_files": (f"fsck {FSCK_MEMORY}: files with two copies", 0),
    "fsck_tree_mib": ("  their tree, MiB", 0),
    "fsck_mib": ("  peak memory, MiB", 0),
    "fsck_s": ("  takes, s", 1),
    "salvage_mib": ("  repairing a lost root node: peak memory, MiB", 0),
    "salvage_s": ("  takes, s", 1),
}

Figures = dict[str, float]


@dataclass
class Size:
    disk_bytes: int
    files: int
    leaves: int
    drive: str


@dataclass
class Volume:
    members: list[str]
    root: Path
    daemon: subprocess.Popen[bytes] | None = None

    def mount(self, *options: str) -> None:
        listed = ["foreground", "device_wait=0", CACHE, *options, *(f"device={path}" for path in self.members[1:])]
        command = ["mount.platterfs", self.members[0], str(self.root), "-o", ",".join(listed)]
        daemon = self.daemon = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        wait_until(lambda: self.root.is_mount() or daemon.poll() is not None, "the mount", seconds=600)
        if daemon.poll() is not None:
            raise RuntimeError(f"{' '.join(command)}: exit {daemon.returncode}")

    def unmount(self, crash: bool = False) -> None:
        if self.daemon is None:
            return
        daemon, self.daemon = self.daemon, None
        if crash:
            daemon.kill()
        if f" {self.root} " in Path("/proc/mounts").read_text(errors="replace"):
            run("umount", *["--lazy"] * crash, self.root, seconds=600)
        daemon.wait()

    def report(self, *words: object) -> dict[str, Any]:
        return dict(json.loads(run("platterfs", *words, "--json")))

    def processor(self, field: str) -> float:
        return float(self.report("stat", self.root)["processor"][field])

    def available(self) -> int:
        space = os.statvfs(self.root)
        return space.f_bavail * space.f_frsize


@contextmanager
def images(sizes: Sequence[int]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(prefix="platterfs-bench-", dir="/dev/shm") as folder:
        paths = [f"{folder}/{number}" for number in range(len(sizes))]
        for path, size in zip(paths, sizes, strict=True):
            Path(path).touch()
            os.truncate(path, size)
        yield paths


@contextmanager
def mounted(members: list[str], *mkfs_flags: str) -> Iterator[Volume]:
    run("mkfs.platterfs", "-f", *mkfs_flags, *members)
    with ExitStack() as stack:
        volume = Volume(members, Path(tempfile.mkdtemp(prefix="platterfs-bench-")))
        stack.callback(volume.root.rmdir)
        stack.callback(volume.unmount, crash=True)
        volume.mount()
        yield volume


def allocate(path: Path, size: int) -> None:
    with path.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


@contextmanager
def bystander(volume: Volume, figures: Figures, key: str) -> Iterator[None]:
    """Changes the times of a file every few milliseconds, and records the longest that this took."""
    done = threading.Event()
    waits: list[float] = []

    def look_on(descriptor: int) -> None:
        while not waits or not done.wait(0.005):
            waits.append(seconds_of(lambda: os.utime(descriptor)))

    with (volume.root / "bystander").open("wb") as file:
        thread = threading.Thread(target=look_on, args=[file.fileno()])
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
    figures[key] = max(waits) * 1000


def room(size: Size) -> Figures:
    with images([size.disk_bytes]) as disks, mounted(disks) as volume:
        available = volume.available()
        (volume.root / "first").write_bytes(bytes(MIB))
        first = volume.report("frag", "--verbose", volume.root / "first")["files"][0]["runs"][0]
    return {
        "disk_tb": size.disk_bytes / TB,
        "room_percent": 100 * available / size.disk_bytes,
        "data_begins_gb": first["physical"] / GB,
    }


def share_that_fits(volume: Volume) -> float:
    """Of what df offers, in hundredths."""
    offered, pieces = volume.available(), 0
    with suppress(OSError):
        while pieces < 100:
            allocate(volume.root / str(pieces), min(offered // 100, volume.available()))
            pieces += 1
    return 100 * sum(file.stat().st_blocks * 512 for file in volume.root.iterdir()) / offered


def growth(size: Size) -> Figures:
    """The worst of three pools: with a small SSD, begun on a small disk, and begun with --size."""
    large, shares = [size.disk_bytes] * 3, []
    with images([*large, 16 * GB]) as disks, mounted(disks, "--ssd", disks[-1]) as volume:
        shares.append(share_that_fits(volume))
    with images([size.disk_bytes // 200, *large]) as disks, mounted(disks[:1]) as volume:
        for disk in disks[1:]:
            run("platterfs", "device", "add", volume.root, disk)
        shares.append(share_that_fits(volume))
    with images(large) as disks, mounted(disks, f"--size={max(size.disk_bytes // 2000, 256 * MIB)}") as volume:
        run("platterfs", "grow", volume.root)
        shares.append(share_that_fits(volume))
    return {"growth_percent": min(shares)}


def huge_file(size: Size) -> Figures:
    length = size.disk_bytes * 23 // 4
    figures = {"fallocate_tb": length / TB}
    with images([size.disk_bytes] * 8) as disks, mounted(disks) as volume:
        with bystander(volume, figures, "fallocate_wait_ms"):
            figures["fallocate_s"] = seconds_of(lambda: allocate(volume.root / "huge", length))
        with bystander(volume, figures, "delete_wait_ms"):
            (volume.root / "huge").unlink()
            figures["df_ms"] = seconds_of(volume.available) * 1000
            run(PROGRAM, "cold", volume.root)  # waits for the deletion
        return figures | {"huge_stall_ms": volume.processor("longest_stall_seconds") * 1000}


def large_directory(size: Size) -> Figures:
    """The last tenth of the files hold data, on the disk that then goes missing."""
    figures: Figures = {"files": size.files}
    with images([size.disk_bytes] * 3) as disks, mounted(disks) as volume:
        folder = volume.root / "folder"
        folder.mkdir()
        run("platterfs", "layout", folder, "device=2")
        paths = [f"{folder}/{number}" for number in range(size.files)]
        empty, filled = paths[: -(size.files // 10)], paths[-(size.files // 10) :]
        for path in empty:
            os.mknod(path)
        for path in filled:
            Path(path).write_bytes(b"data")
        with bystander(volume, figures, "stat_wait_ms"):
            run("find", folder, "-size", "+1")
            figures["files_stall_ms"] = volume.processor("longest_stall_seconds") * 1000
        volume.unmount()
        volume.members = disks[:2]
        volume.mount("degraded")
        wait_until(lambda: not is_counting(volume), "the count of lost files", seconds=300)
        start = volume.processor("seconds")
        for path in filled:
            with suppress(OSError):
                Path(path).read_bytes()
                raise RuntimeError(f"{path} could be read without its disk")
        return figures | {"lost_read_us": (volume.processor("seconds") - start) * 1e6 / len(filled)}


def is_counting(volume: Volume) -> bool:
    status = subprocess.run(["platterfs", "status", "--json", volume.root], capture_output=True, check=False)
    return bool(json.loads(status.stdout)["counting"])


def scatter_changes(paths: list[Path]) -> None:
    for path in paths:
        os.utime(path)
    with paths[-1].open("rb") as file:
        os.fsync(file.fileno())


def large_tree(size: Size) -> Figures:
    """An extended attribute of a node's size puts each inode in a leaf of its own. Every fourth is changed."""
    with hard_disk(size.drive) as disk, ExitStack() as stack:
        disk.tell("timing off")
        volume = stack.enter_context(mounted([disk.device]))
        paths = [volume.root / str(number) for number in range(size.leaves)]
        for path in paths:
            path.touch()
            os.setxattr(path, "user.filler", bytes(NODE_BYTES))
        figures: Figures = {"tree_mib": size.leaves * NODE_BYTES / MIB, "changes": len(paths[::4])}

        def timed(work: Callable[[], object]) -> float:
            disk.tell("forget")
            disk.tell("timing on")
            seconds = seconds_of(work)
            disk.tell("timing off")
            return seconds

        volume.unmount()
        volume.mount()
        scatter_changes(paths[::4])
        figures["checkpoint_s"] = timed(volume.unmount)
        volume.mount()
        scatter_changes(paths[::4])
        volume.unmount(crash=True)
        figures["recovery_s"] = timed(volume.mount)

        run("platterfs", "device", "add", volume.root, stack.enter_context(images([size.disk_bytes]))[0])
        wait_until(lambda: newest_device(volume)["metadata"], "the new mirror", seconds=300)
        added = newest_device(volume)
        return figures | {"mirror_mib": (added["size"] - added["free"] - added["used"]) / MIB}


def newest_device(volume: Volume) -> dict[str, Any]:
    return dict(volume.report("device", "list", volume.root)["devices"][-1])


def run_fsck(flag: str, disks: list[str], expected_code: int) -> tuple[float, float]:
    """Returns its peak memory in MiB, and its seconds."""
    start = time.monotonic()
    with subprocess.Popen(["fsck.platterfs", flag, FSCK_MEMORY, *disks], stdout=subprocess.DEVNULL) as fsck:
        _, status, usage = os.wait4(fsck.pid, 0)
    if (code := os.waitstatus_to_exitcode(status)) != expected_code:
        raise RuntimeError(f"fsck.platterfs {flag}: exit {code}, not {expected_code}")
    return usage.ru_maxrss / 1024, time.monotonic() - start


def first_dumped(disks: list[str], word: str) -> str:
    """The first line of `platterfs dump` that has this word."""
    with subprocess.Popen(["platterfs", "dump", "--nodes", *disks], stdout=subprocess.PIPE, text=True) as dump:
        line = next(line for line in dump.stdout or () if word in line)
        dump.kill()
    return line


def destroy_root(disks: list[str]) -> None:
    for device, block in re.findall(r"=(\d+):(\d+)", first_dumped(disks, "node number=")):
        with Path(disks[int(device)]).open("r+b") as disk:
            disk.seek(int(block) * 4096)
            disk.write(bytes(NODE_BYTES))


def checking(size: Size) -> Figures:
    """The files are as large as 50 million that fill eight disks of 20 TB to 90%. Only their metadata is written."""
    figures: Figures = {"fsck_files": size.files}
    with images([size.disk_bytes] * 8) as disks:
        run("mkfs.platterfs", "-f", "--copies=2", *disks)
        run(Path(__file__).with_name("populate"), size.files, 1440000, *disks, seconds=3600)
        figures["fsck_tree_mib"] = int(re.findall(r"tree_bytes=(\d+)", first_dumped(disks, "tree_bytes="))[0]) / MIB
        figures["fsck_mib"], figures["fsck_s"] = run_fsck("-n", disks, 0)
        destroy_root(disks)
        figures["salvage_mib"], figures["salvage_s"] = run_fsck("-y", disks, 1)
    return figures


MEASUREMENTS = (room, growth, huge_file, large_directory, large_tree, checking)


def measure_limits(results: Path, factor: float, drive: str) -> None:
    """Writes limits.json and limits.txt. The larger size is that of eight disks of 20 TB, times the factor."""
    rows: list[Figures] = []
    for share in (factor / 10, factor):
        disk_bytes = max(int(20 * TB * min(share, 10)), int(share / factor * 200 * GB))
        size = Size(disk_bytes, max(int(200000 * share), 10), max(int(16000 * share), 4), drive)
        rows.append({key: value for measurement in MEASUREMENTS for key, value in measurement(size).items()})
    (results / "limits.json").write_text(json.dumps({"limits": rows}, indent=1))
    width = max(len(heading) for heading, _ in LINES.values())
    lines = [
        f"{heading:{width}}" + "".join(f"  {row[key]:9.{decimals}f}" for row in rows)
        for key, (heading, decimals) in LINES.items()
    ]
    (results / "limits.txt").write_text("\n".join([TITLE, *lines, ""]))
