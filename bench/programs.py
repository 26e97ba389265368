"""Programs that scan, convert and copy, each from a cold cache."""

from __future__ import annotations

import multiprocessing
import os
import random
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import h5py
import lmdb
import numpy
import pyarrow.parquet

from emulated_disk import run
from loads import (
    GIB,
    KIB,
    MIB,
    Figures,
    content,
    like_dirty_limit,
    metered,
    need,
    plant,
    read_in_turn,
    read_sample,
    shell,
    spread_files,
)
from volumes import Volume


def sort_merge(volume: Volume, runs: int = 16, size: int = 48 * MIB, cache: str = "") -> Figures:
    """The last pass of GNU sort: its runs are no longer cached, and the output goes to the same disk."""
    dice = numpy.random.default_rng(1)
    lines = size // 256
    figures: Figures = {}
    with volume.untimed():
        for number in range(runs):
            keys = numpy.sort(dice.integers(0, 10**9, lines))
            text = numpy.full((lines, 256), ord("a") + number % 26, numpy.uint8)
            for place in range(9):
                text[:, 8 - place] = ord("0") + keys // 10**place % 10
            text[:, -1] = ord("\n")
            (volume.root / f"run{number}").write_bytes(text.tobytes())
    volume.go_cold(cache)
    with like_dirty_limit(volume), metered(volume, figures, "merge", drain=True):
        shell(volume, f"LC_ALL=C sort -m --batch-size={runs} -S 64M -o sorted run*")
    with volume.untimed():
        shell(volume, "LC_ALL=C sort -c sorted")
    need((volume.root / "sorted").stat().st_size == runs * lines * 256, "lines are missing")
    return figures


def parquet(
    volume: Volume,
    columns: int = 24,
    groups: int = 44,
    rows: int = 122_880,
    wanted: tuple[int, ...] = (2, 7, 19),
    threads: int = 8,
) -> Figures:
    """Three columns of a Parquet file, in chunks of 1 MB: by DuckDB, and by pyarrow a row group at a time."""
    path = volume.root / "table.parquet"
    figures: Figures = {}
    values = numpy.random.default_rng(2).integers(0, 1 << 30, (columns, rows))
    table = pyarrow.table({f"c{column}": values[column] for column in range(columns)})
    sums = tuple(groups * int(values[column].sum()) for column in wanted)
    with (
        volume.untimed(),
        pyarrow.parquet.ParquetWriter(path, table.schema, compression="none", use_dictionary=False) as out,
    ):
        for _ in range(groups):
            out.write_table(table)
    names = [f"c{column}" for column in wanted]
    volume.go_cold()
    settings = {"threads": threads, "autoinstall_known_extensions": False}
    with closing(duckdb.connect(config=settings)) as db, metered(volume, figures, "duckdb"):
        found = db.execute(f"select {', '.join(f'sum({name})' for name in names)} from '{path}'").fetchone()
    need(found == sums, "wrong sums from DuckDB")
    volume.go_cold()
    with metered(volume, figures, "pyarrow"), pyarrow.parquet.ParquetFile(path) as source:
        parts = [
            [int(column.to_numpy().sum()) for column in source.read_row_group(group, names).columns]
            for group in range(groups)
        ]
    need(tuple(map(sum, zip(*parts, strict=True))) == sums, "wrong sums from pyarrow")
    return figures


def memmap(volume: Volume, size: int = GIB, row: int = 512 * KIB, samples: int = 300) -> Figures:
    """A numpy memmap: in order, one column, and random pieces of 16 KiB."""
    spread_files(volume, 1, size, size)
    figures: Figures = {}
    starts = [4096 * page for page in random.Random(3).sample(range(size // 4096 - 4), samples)]
    jobs = {
        "forward": [(offset, 4 * MIB) for offset in range(0, size // 2, 4 * MIB)],
        "column": [(offset + 40_000, 8) for offset in range(0, size, row)],
        "random": [(offset, 16 * KIB) for offset in starts],
    }
    for phase, pieces in jobs.items():
        volume.go_cold()
        array = numpy.memmap(volume.root / "f0", numpy.uint8, "r")
        with metered(volume, figures, phase):
            right = all(array[at : at + length].tobytes() == content(0, at, length) for at, length in pieces)
        del array
        need(right, "wrong data in the mapping")
    return figures


def hdf5(volume: Volume, steps: int = 1024, side: int = 512, points: int = 3) -> Figures:
    """A chunked HDF5 cube (time, y, x), written a step at a time; then the time series of a few points."""
    path = volume.root / "cube.h5"
    figures: Figures = {}
    slab = numpy.random.default_rng(4).random((16, side, side), numpy.float32)
    with metered(volume, figures, "write", drain=True), h5py.File(path, "w") as out:
        cube = out.create_dataset("cube", (steps, side, side), "f4", chunks=(16, 64, 64), fletcher32=True)
        for step in range(0, steps, 16):
            cube[step : step + 16] = slab
    volume.go_cold("64M")
    dice = random.Random(4)
    with metered(volume, figures, "series"), h5py.File(path) as source:
        for y, x in [(dice.randrange(side), dice.randrange(side)) for _ in range(points)]:
            need((source["cube"][:, y, x] == numpy.tile(slab[:, y, x], steps // 16)).all(), "wrong series")
    return figures


def lmdb_samples(path: Path, keys: list[int], size: int) -> None:
    with lmdb.open(str(path), readonly=True, lock=False, readahead=False) as db, db.begin() as reading:
        for key in keys:
            need(reading.get(b"%08d" % key) == content(key, 0, size), "wrong value")


def lmdb_epoch(volume: Volume, count: int = 9000, size: int = 110_000, samples: int = 800, workers: int = 4) -> Figures:
    """Images in LMDB, opened as PyTorch's data sets do (no readahead), and fetched in random order."""
    path = volume.root / "images"
    figures: Figures = {}
    with volume.untimed(), lmdb.open(str(path), map_size=4 * GIB) as db:
        for first in range(0, count, 500):
            with db.begin(write=True) as writing:
                for key in range(first, min(first + 500, count)):
                    writing.put(b"%08d" % key, content(key, 0, size))
    keys = random.Random(5).sample(range(count), samples)
    volume.go_cold("32M")
    with metered(volume, figures, "shuffled"), multiprocessing.Pool(workers) as pool:
        pool.starmap(lmdb_samples, [(path, keys[worker::workers], size) for worker in range(workers)])
    return figures


def map_write(volume: Volume, size: int = 640 * MIB) -> Figures:
    """A result stored through a numpy memmap, in order; then changed in place."""
    figures: Figures = {}
    for file, (phase, mode) in enumerate([("new", "w+"), ("in place", "r+")]):
        volume.go_cold("256M")
        with like_dirty_limit(volume), metered(volume, figures, phase, drain=True):
            array = numpy.memmap(volume.root / "f0", numpy.uint8, mode, shape=size)
            for offset in range(0, size, MIB):
                array[offset : offset + MIB] = numpy.frombuffer(content(file, offset, MIB), numpy.uint8)
            array.flush()
            del array
    with volume.untimed():
        read_in_turn({1: volume.root / "f0"}, size, MIB)
    return figures


def epoch(
    volume: Volume,
    count: int = 9000,
    samples: int = 1500,
    workers: int = 8,
    cache: str = "32M",
    kilobytes: tuple[int, int] = (40, 180),
) -> Figures:
    """A part of a shuffled training epoch over an image folder. The cache holds 3% of the data."""
    dice = random.Random(6)
    figures: Figures = {}
    files = [
        (volume.root / f"class{file * 20 // count}/{file}.jpg", file, 1000 * dice.randrange(*kilobytes))
        for file in range(count)
    ]
    with volume.untimed():
        for path, file, size in files:
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content(file, 0, size))
    chosen = dice.sample(files, samples)
    volume.go_cold(cache)
    with metered(volume, figures, "epoch"), multiprocessing.Pool(workers) as pool:
        pool.starmap(read_sample, chosen, chunksize=16)
    return figures


def source_tree(count: int, seed: int = 1) -> dict[str, int]:
    """Names and sizes, a folder at a time as tar and rsync bring them, but in no alphabetical order."""
    dice, folders = random.Random(seed), ["."]
    sizes: dict[str, int] = {}
    while len(sizes) < count:
        folders.append(f"{dice.choice(folders[:40])}/{dice.getrandbits(24):06x}")
        for _ in range(min(count - len(sizes), int(2 ** dice.uniform(1, 7)))):
            sizes[f"{folders[-1]}/{dice.getrandbits(32):08x}.c"] = int(2 ** dice.uniform(8, 16))
    return dict(sorted(sizes.items(), key=lambda item: item[0].split("/")[:-1]))


def trees(volume: Volume, count: int = 10_000) -> Figures:
    """A source tree through tar, rsync, git and rm, each from a cold cache."""
    figures: Figures = {}
    with volume.untimed():
        plant(volume.root / "tree", source_tree(count))
        shell(
            volume,
            "cd tree; git init -q --separate-git-dir ../origin.git; git config core.compression 0;"
            "git config gc.auto 0; git -c core.bigFileThreshold=1 add .;"
            "git -c user.name=a -c user.email=a@b commit -qm one; rm .git",
        )
    for phase, script in [
        ("tar c", "tar cf tree.tar tree"),
        ("tar x", "mkdir out; tar xf tree.tar -C out"),
        ("rsync", "rsync -a out/tree/ copy/"),
        ("git clone", "git clone -q origin.git clone"),
        ("git status", 'cd clone; test -z "$(git status --porcelain)"'),
        ("rm", "rm -r out"),
    ]:
        volume.go_cold()
        with metered(volume, figures, phase, drain=True):
            shell(volume, script)
    with volume.untimed():
        shell(volume, "diff -r -x .git copy clone")
    return figures


def millions(volume: Volume, folders: int = 150, files: int = 1000, samples: int = 500, cache: str = "32M") -> Figures:
    """Many tiny files: some opened at random, and all listed. The peers' caches hold only what the samples touch."""
    figures: Figures = {}
    with volume.untimed():
        for folder in range(folders):
            (volume.root / f"d{folder}").mkdir()
            for file in range(files):
                (volume.root / f"d{folder}/sample-{file * 7919 % files:06}.json").write_bytes(content(folder, 0, 900))
    dice = random.Random(13)
    volume.go_cold(cache)
    with metered(volume, figures, "open"):
        for folder in [dice.randrange(folders) for _ in range(samples)]:
            read_sample(volume.root / f"d{folder}/sample-{dice.randrange(files):06}.json", folder, 900)
    volume.go_cold(cache)
    with metered(volume, figures, "du"):
        need(int(run("du", "--inodes", "-s", volume.root).split()[0]) > folders * files, "files are missing")
    return figures


def image(volume: Volume, size: int = 64 * GIB, count: int = 4000, piece: int = 64 * KIB) -> Figures:
    """A guest's scattered first writes to a thin disk image, with flushes; then qemu-img reads it in order."""
    figures: Figures = {}
    offsets = [piece * slot for slot in random.Random(10).sample(range(size // piece), count)]
    commands = "".join(
        f"write -q -P {1 + done % 255} {offset} {piece}\n" + "flush\n" * (done % 100 == 99)
        for done, offset in enumerate(offsets)
    )
    for kind in ("raw", "qcow2"):
        path = volume.root / f"disk.{kind}"
        with volume.untimed():
            run("qemu-img", "create", "-f", kind, path, size)
        volume.go_cold()
        with metered(volume, figures, f"{kind} write", drain=True):
            subprocess.run(
                ["qemu-io", "-f", kind, "-t", "writeback", path],
                input=commands,
                text=True,
                check=True,
                stdout=subprocess.DEVNULL,
            )
    for kind in ("raw", "qcow2"):
        volume.go_cold("32M")
        with tempfile.TemporaryDirectory(dir=volume.emulated[0].folder) as folder:
            with metered(volume, figures, f"{kind} read"):
                run("qemu-img", "convert", "-f", kind, volume.root / f"disk.{kind}", f"{folder}/out")
            with open(f"{folder}/out", "rb") as out:
                for done, offset in enumerate(offsets):
                    need(os.pread(out.fileno(), piece, offset) == bytes([1 + done % 255]) * piece, "wrong image")
    return figures
