"""What the loads of real.py share: files whose bytes can be checked, and a meter."""

from __future__ import annotations

import os
import random
import statistics
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from emulated_disk import run
from volumes import Volume

KIB, MIB, GIB = 2**10, 2**20, 2**30
CIPHERTEXT = 937 * KIB
NOISE = random.Random(0).randbytes(24 * MIB)

Figures = dict[str, float]


def need(condition: object, what: str) -> None:
    if not condition:
        raise RuntimeError(what)


def content(file: int, offset: int, length: int) -> bytes:
    """What file number `file` holds at `offset`; `length` is at most 8 MiB."""
    period = 16 * MIB - 4099
    start = (file * 1_000_003 + offset) % period
    head = NOISE[start : min(start + length, period)]
    return head + NOISE[: length - len(head)]


def fill(path: Path, file: int, size: int) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    for offset in range(0, size, MIB):
        os.write(descriptor, content(file, offset, min(MIB, size - offset)))
    os.fsync(descriptor)
    os.close(descriptor)


def read_in_turn(paths: dict[int, Path], size: int, request: int) -> None:
    """One thread reads `request` bytes of each file in turn, and checks them."""
    descriptors = {file: os.open(path, os.O_RDONLY) for file, path in paths.items()}
    try:
        for offset in range(0, size, request):
            length = min(request, size - offset)
            for file, descriptor in descriptors.items():
                if os.read(descriptor, length) != content(file, offset, length):
                    raise RuntimeError(f"wrong data in {paths[file].name} at {offset}")
    finally:
        for descriptor in descriptors.values():
            os.close(descriptor)


def read_at(path: Path, file: int, offsets: Iterable[int], length: int) -> None:
    with open(path, "rb", buffering=0) as source:
        for offset in offsets:
            if os.pread(source.fileno(), length, offset) != content(file, offset, length):
                raise RuntimeError(f"wrong data in {path.name} at {offset}")


def plant(root: Path, sizes: dict[str, int]) -> None:
    for name, size in sizes.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content(size, 0, size))


def read_sample(path: Path, file: int, size: int) -> None:
    need(path.read_bytes() == content(file, 0, size), f"wrong data in {path.name}")


def waits(name: str, times: list[float]) -> Figures:
    return {f"{name}, mean ms": 1e3 * statistics.mean(times), f"{name}, worst ms": 1e3 * max(times)}


@contextmanager
def like_dirty_limit(volume: Volume, limit: int = 256 * MIB) -> Iterator[None]:
    """Lets a kernel filesystem hold only as much unwritten data as platterfs does. It concerns these disks alone."""
    with ExitStack() as stack:
        for disk in [] if volume.is_ours or not limit else volume.emulated:
            folder = Path("/sys/block", Path(disk.device).name, "bdi")
            for name in ("strict_limit", "max_ratio"):
                stack.callback((folder / name).write_text, (folder / name).read_text())
            (folder / "max_bytes").write_text(str(limit))
            (folder / "strict_limit").write_text("1")
        yield


def shell(volume: Volume, script: str) -> None:
    subprocess.check_call(["bash", "-eo", "pipefail", "-c", script], cwd=volume.root, stdout=subprocess.DEVNULL)


def spread_files(volume: Volume, count: int, size: int, reserved: int) -> dict[int, Path]:
    """Files of `reserved` bytes, so that they lie as far apart as real ones; the first `size` hold data."""
    paths = {file: volume.root / f"f{file}" for file in range(count)}
    with volume.untimed():
        for file, path in paths.items():
            run("fallocate", "--length", reserved, path)
            fill(path, file, size)
    return paths


@contextmanager
def metered(volume: Volume, figures: Figures, phase: str, drain: bool = False) -> Iterator[None]:
    """Adds the seconds by the clock, and the disk's. With `drain` they include unmounting, so no work is left over."""
    volume.tell("reset")
    start = time.perf_counter()
    yield
    if drain:
        volume.unmount()
    figures[f"{phase}, s"] = time.perf_counter() - start
    counters = volume.emulated[0].stats()
    figures[f"{phase}, disk s"] = counters["positioning_s"] + counters["transfer_s"]
    if drain:
        with volume.untimed():
            volume.mount()
