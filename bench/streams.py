"""Many streams on one disk."""

from __future__ import annotations

import itertools
import mmap
import os
import random
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from emulated_disk import run
from loads import (
    CIPHERTEXT,
    GIB,
    KIB,
    MIB,
    Figures,
    content,
    fill,
    like_dirty_limit,
    metered,
    need,
    plant,
    read_at,
    read_in_turn,
    read_sample,
    spread_files,
    waits,
)
from volumes import Volume


def shards(
    volume: Volume, count: int = 40, size: int = 40 * 10**9, pieces: int = 600, piece: int = MIB, workers: int = 16
) -> Figures:
    """Workers fetch chunks of 1 MiB (zarr, Parquet, HDF5) from shards that cover the disk. Only those are written."""
    paths = spread_files(volume, count, 0, size)
    dice = random.Random(15)
    figures: Figures = {}
    chosen = [(dice.randrange(count), piece * slot) for slot in dice.sample(range(size // piece), pieces)]
    with volume.untimed():
        for file, offset in chosen:
            with open(paths[file], "r+b", buffering=0) as out:
                os.pwrite(out.fileno(), content(file, offset, piece), offset)
    volume.go_cold()
    with metered(volume, figures, "fetch"), ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda one: read_at(paths[one[0]], one[0], [one[1]], piece), chosen))
    return figures


def scatter(
    volume: Volume,
    count: int = 500,
    total: int = 700 * MIB,
    piece: int = 32 * KIB,
    rate: float = 0,
    dirty: int = 256 * MIB,
) -> Figures:
    """One input dealt out to many files on the same disk, as a shuffle or a demultiplexer does, at most at `rate`."""
    figures: Figures = {}
    rows = total // count // piece
    paths = [volume.root / f"part{file:04}" for file in range(count)]
    source = spread_files(volume, 1, total, total)[0]
    volume.go_cold()
    with like_dirty_limit(volume, dirty), metered(volume, figures, "deal", drain=True), ExitStack() as stack:
        outs = [stack.enter_context(open(path, "wb", buffering=0)) for path in paths]
        reading, start = stack.enter_context(open(source, "rb", buffering=0)), time.monotonic()
        for done, out in enumerate(outs * rows):
            if rate and done % 32 == 0:
                time.sleep(max(0, start + done * piece / rate - time.monotonic()))
                os.posix_fadvise(reading.fileno(), 0, done * piece + 1, os.POSIX_FADV_DONTNEED)
            out.write(reading.read(piece))
    with volume.untimed():
        for file, path in list(enumerate(paths))[::5]:
            need(
                path.read_bytes() == b"".join(content(0, (row * count + file) * piece, piece) for row in range(rows)),
                f"wrong data in {path.name}",
            )
    return figures


def cameras(
    volume: Volume, count: int = 32, rate: int = 512 * KIB, runtime: int = 60, segment: int = 30, full: float = 0.9
) -> Figures:
    """Recorders on a whole disk that is nearly full and has been filled twice; old segments go, and one is played.

    The old recordings are only reserved. A segment is closed, not synced.
    """
    dice = random.Random(8)
    old: list[tuple[Path, int]] = []
    figures: Figures = {}
    stalls: list[float] = []
    plays: list[float] = []
    space = os.statvfs(volume.root)
    capacity, used, made = space.f_bavail * space.f_frsize, 0, 0
    with volume.untimed():
        for camera in range(count):
            (volume.root / f"cam{camera}").mkdir()
        while made < 2 * capacity:
            size = dice.randrange(100 * MIB, 900 * MIB)
            while used + size > full * capacity:
                path, freed = old.pop(dice.randrange(len(old) // 2))
                path.unlink()
                used -= freed
            old.append((volume.root / f"cam{dice.randrange(count)}/old{made}", size))
            with open(old[-1][0], "wb") as out:
                os.posix_fallocate(out.fileno(), 0, size)
            used, made = used + size, made + size
        fill(volume.root / "played", 99, runtime * 4 * rate)
    volume.go_cold()

    def paced(step: Callable[[int], object], times: list[float], delay: float = 0) -> None:
        for tick in range(4 * runtime):
            time.sleep(max(0, start + delay + tick / 4 - time.monotonic()))
            began = time.monotonic()
            step(tick)
            times.append(time.monotonic() - began)

    def record(camera: int) -> None:
        with ExitStack() as segments:
            outs: list[BinaryIO] = []

            def step(tick: int) -> None:
                if not outs or (tick + 4 * camera) % (4 * segment) == 0:
                    if outs:
                        outs.pop().close()
                        old.pop(0)[0].unlink()
                    outs.append(
                        segments.enter_context(open(volume.root / f"cam{camera}/new{tick:05}", "wb", buffering=0))
                    )
                outs[0].write(content(camera, tick * rate // 4, rate // 4))

            paced(step, stalls, camera / count / 4)

    def play() -> None:
        with open(volume.root / "played", "rb", buffering=0) as source:
            paced(lambda tick: need(source.read(rate) == content(99, tick * rate, rate), "wrong film"), plays)

    with metered(volume, figures, "record", drain=True), ThreadPoolExecutor(count + 1) as pool:
        start = time.monotonic()
        for job in [pool.submit(play), *(pool.submit(record, camera) for camera in range(count))]:
            job.result()
    volume.go_cold()
    with metered(volume, figures, "export"):
        for camera in range(0, count, 2):
            for path in sorted((volume.root / f"cam{camera}").glob("new*")):
                need(
                    path.read_bytes()
                    == b"".join(
                        content(camera, int(path.name[3:]) * rate // 4 + at, rate // 4)
                        for at in range(0, path.stat().st_size, rate // 4)
                    ),
                    "wrong recording",
                )
    return figures | waits("write", stalls) | waits("play", plays)


def hollow_out(volume: Volume) -> None:
    """Gives back the memory of the zeros on the disks."""
    volume.unmount()
    for disk in volume.emulated:
        run("fallocate", "--dig-holes", disk.folder / "image")
    volume.mount()


def crowd(
    volume: Volume,
    count: int = 200,
    size: int = 16 * MIB,
    rate: int = 384 * KIB,
    runtime: int = 25,
    piece: int = 128 * KIB,
) -> Figures:
    """Many slow readers, who begin within five seconds. A piece is late if it comes a second after it was due."""
    figures: Figures = {}
    lags: list[float] = []

    def expected(file: int, offset: int) -> bytes:
        return (content(file, offset, 64) if offset % MIB == 0 else b"").ljust(piece, b"\0")

    with volume.untimed():
        for file in range(count):
            with open(volume.root / f"f{file}", "wb") as out:
                os.posix_fallocate(out.fileno(), 0, 4 * GIB)
                out.writelines(expected(file, offset) for offset in range(0, size, piece))
            if file % 50 == 49:
                hollow_out(volume)
    volume.go_cold()

    def listen(file: int) -> None:
        with open(volume.root / f"f{file}", "rb", buffering=0) as source:
            for offset in range(0, rate * runtime, piece):
                due = start + 5 * file / count + offset / rate
                time.sleep(max(0, due - time.monotonic()))
                need(source.read(piece) == expected(file, offset), "wrong data")
                lags.append(time.monotonic() - due)
                if offset % (2 * MIB) == 0 and offset:
                    os.posix_fadvise(source.fileno(), 0, offset, os.POSIX_FADV_DONTNEED)

    with metered(volume, figures, "play"), ThreadPoolExecutor(count) as pool:
        start = time.monotonic()
        list(pool.map(listen, range(count)))
    return figures | waits("lag", lags) | {"late %": 100 * sum(lag > 1 for lag in lags) / len(lags)}


def beside(volume: Volume, size: int = 900 * MIB, folders: int = 40, files: int = 200) -> Figures:
    """A large cp, and meanwhile somebody who lists cold folders, opens a file, and saves one as an editor does."""
    figures: Figures = {}
    times: dict[str, list[float]] = {"ls": [], "open": [], "save": []}
    with volume.untimed():
        plant(volume.root, {f"d{folder}/{file}": 3000 + file for folder in range(folders) for file in range(files)})
    spread_files(volume, 1, size, 80 * GIB)
    os.truncate(volume.root / "f0", size)
    volume.go_cold()

    def save(folder: Path) -> None:
        fill(folder / "new", 1, 20_000)
        os.rename(folder / "new", folder / "0")

    steps: dict[str, Callable[[Path], None]] = {
        "ls": lambda folder: need(len([entry.stat() for entry in os.scandir(folder)]) == files, "files are missing"),
        "open": lambda folder: read_sample(folder / "77", 3077, 3077),
        "save": save,
    }
    with (
        like_dirty_limit(volume),
        metered(volume, figures, "cp", drain=True),
        subprocess.Popen("cp --reflink=never f0 copy && sync copy", shell=True, cwd=volume.root) as copier,
    ):
        for folder, name in itertools.product(random.Random(9).sample(range(folders), folders), steps):
            time.sleep(0.2)
            if copier.poll() is not None:
                break
            began = time.monotonic()
            steps[name](volume.root / f"d{folder}")
            times[name].append(time.monotonic() - began)
    with volume.untimed():
        read_in_turn({0: volume.root / "copy"}, size, MIB)
    for name, each in times.items():
        figures |= waits(name, each)
    return figures


def read_mapped(paths: dict[int, Path], records: range) -> None:
    with ExitStack() as stack:
        maps = {
            file: stack.enter_context(mmap.mmap(stack.enter_context(open(path, "rb")).fileno(), 0, prot=mmap.PROT_READ))
            for file, path in paths.items()
        }
        for offset in (record * CIPHERTEXT for record in records):
            for file, mapped in maps.items():
                need(mapped[offset : offset + CIPHERTEXT] == content(file, offset, CIPHERTEXT), "wrong data")


def mapped(volume: Volume, count: int = 64, records: int = 12) -> Figures:
    """The FHE job on many files, through mappings, before the layout has learned anything."""
    figures: Figures = {}
    paths = spread_files(volume, count, records * CIPHERTEXT, records * CIPHERTEXT)
    volume.go_cold("256M")
    with metered(volume, figures, "read"):
        read_mapped(paths, range(records))
    return figures
