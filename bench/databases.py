"""Databases, for long enough that deferred work catches up, and random access to a huge file."""

from __future__ import annotations

import bisect
import glob
import json
import mmap
import os
import random
import re
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from emulated_disk import run
from loads import (
    GIB,
    MIB,
    Figures,
    content,
    metered,
    need,
    read_at,
)
from volumes import Volume


def postgres(volume: Volume, scale: int = 50, clients: int = 8, runtime: int = 45) -> Figures:
    """pgbench on tables 23 times shared_buffers, with a checkpoint every 30 s; then the shutdown's own."""
    programs = Path(max(glob.glob("/usr/lib/postgresql/*/bin")))
    data = volume.root / "pg"
    figures: Figures = {}

    def tool(name: str, *words: object) -> str:
        return run("env", "--chdir=/", "runuser", "-u", "postgres", "--", programs / name, *words)

    @contextmanager
    def server() -> Iterator[None]:
        tool("pg_ctl", "-D", data, "-l", f"{folder}/log", "-t", 200, "start")
        try:
            yield
        finally:
            tool("pg_ctl", "-D", data, "-t", 200, "stop")

    with tempfile.TemporaryDirectory() as folder:
        data.mkdir()
        for path in (data, folder):
            shutil.chown(path, "postgres")
        with volume.untimed():
            tool("initdb", "--no-sync", data)
            with open(data / "postgresql.conf", "a") as settings:
                settings.write(
                    f"listen_addresses=''\nunix_socket_directories='{folder}'\nshared_buffers=32MB\n"
                    "wal_level=minimal\nmax_wal_senders=0\ncheckpoint_timeout=30s\nautovacuum=off\n"
                )
            with server():
                tool("pgbench", "-h", folder, "-iq", "-I", "dtgp", "-s", scale, "postgres")
        volume.go_cold("64M")
        with metered(volume, figures, "pgbench", drain=True), server():
            report = tool("pgbench", "-h", folder, "-n", "-c", clients, "-T", runtime, "postgres")
        done = int(re.findall(r"actually processed: (\d+)", report)[0])
        with volume.untimed(), server():
            agrees = tool(
                "psql",
                "-h",
                folder,
                "-Atc",
                f"select count(*) = {done} and sum(delta) = "
                "(select sum(bbalance) from pgbench_branches) from pgbench_history",
                "postgres",
            )
        need(agrees.strip() == "t", "the balances do not agree")
    return {"transactions/s": done / runtime}


def sqlite(volume: Volume, rows: int = 600_000, batch: int = 10, runtime: int = 35) -> Figures:
    """SQLite in WAL mode: synced transactions that each change ten random rows of a large table."""
    dice = random.Random(7)
    done: list[int] = []
    figures: Figures = {}
    with volume.untimed(), closing(sqlite3.connect(volume.root / "db")) as db:
        db.execute("create table t(key integer primary key, changes, value)")
        db.executemany("insert into t values(?,0,?)", ((key, content(key, 0, 1300)) for key in range(rows)))
        db.commit()
        db.execute("pragma journal_mode=wal")
    volume.go_cold("32M")
    with metered(volume, figures, "update", drain=True), closing(sqlite3.connect(volume.root / "db")) as db:
        db.execute("pragma synchronous=full")
        end = time.monotonic() + runtime
        while time.monotonic() < end:
            done += [dice.randrange(rows) for _ in range(batch)]
            db.executemany("update t set changes=changes+1 where key=?", [(key,) for key in done[-batch:]])
            db.commit()
    with volume.untimed(), closing(sqlite3.connect(volume.root / "db")) as db:
        found = sum(db.execute("select changes from t where key=?", (key,)).fetchone()[0] for key in set(done))
    need(found == len(done), "updates are missing")
    return {"rows/s": len(done) / figures["update, s"]}


def rocksdb(volume: Volume, count: int = 200_000, reads: int = 150) -> Figures:
    """db_bench: a random fill with its compactions, and random gets. Direct I/O keeps the kernel's cache out."""
    figures: Figures = {}
    common = [
        f"--db={volume.root}/db",
        f"--num={count}",
        "--value_size=4000",
        "--compression_type=none",
        "--seed=1",
        "--use_direct_reads",
        "--use_direct_io_for_flush_and_compaction",
        "--bloom_bits=10",
        "--compaction_readahead_size=2097152",
        "--verify_checksum",
    ]
    volume.go_cold("128M")
    with metered(volume, figures, "fill", drain=True):
        run("db_bench", *common, "--benchmarks=filluniquerandom,flush,compact", "--disable_wal")
    volume.go_cold("32M")
    with metered(volume, figures, "get"):
        report = run(
            "db_bench", *common, "--use_existing_db", "--benchmarks=readrandom", "--threads=8", f"--reads={reads}"
        )
    need(f"({reads} of {reads} found)" in report, "keys are missing")
    return figures


def write_hollow(volume: Volume, path: Path, size: int, marks: list[int], step: int = 512 * MIB) -> None:
    """Really writes `size` bytes to platterfs, zeros but for a block at each mark, and frees the zeros' memory.

    It takes the runs that `frag` reports to hold file data alone."""
    disk, zeros = volume.emulated[0].folder / "image", mmap.mmap(-1, MIB)
    volume.unmount()
    run("mount.platterfs", disk, volume.root, "-o", "cache=64M")  # Past the emulator, which is quicker.
    run("fallocate", "--length", size, path)
    runs = json.loads(run("platterfs", "frag", "--verbose", "--json", path))["files"][0]["runs"]
    out = os.open(path, os.O_WRONLY | os.O_DIRECT)
    ordered = sorted(marks)

    def marks_in(first: int, length: int) -> list[int]:
        return ordered[bisect.bisect_left(ordered, first) : bisect.bisect_left(ordered, first + length)]

    for one in runs:
        for done in range(0, one["length"], step):
            first, length = one["logical"] + done, min(step, one["length"] - done)
            for at in range(first, first + length, MIB):
                piece, here = (
                    memoryview(zeros)[: min(MIB, first + length - at)],
                    marks_in(at, min(MIB, first + length - at)),
                )
                for mark in here:
                    piece[mark - at : mark - at + 4096] = content(0, mark, 4096)
                os.pwrite(out, piece, at)
                for mark in here:
                    piece[mark - at : mark - at + 4096] = bytes(4096)
            os.fsync(out)
            run("fallocate", "--punch-hole", "--offset", one["physical"] + done, "--length", length, disk)
            with open(disk, "r+b", buffering=0) as image:
                for mark in marks_in(first, length):
                    os.pwrite(image.fileno(), content(0, mark, 4096), one["physical"] + mark - one["logical"])
    os.close(out)
    run("umount", volume.root)
    volume.mount()


def write_marks(path: Path, marks: list[int]) -> None:
    with open(path, "r+b", buffering=0) as out:
        for mark in sorted(marks):
            os.pwrite(out.fileno(), content(0, mark, 4096), mark)


def make_huge(volume: Volume, size: int, marks: list[int]) -> Path:
    """Only platterfs has metadata for each block, so on the others only the blocks that are checked are written."""
    path = volume.root / "huge"
    with volume.untimed():
        if volume.is_ours:
            write_hollow(volume, path, size, marks)
        else:
            run("fallocate", "--length", size, path)
            write_marks(path, marks)
    return path


def use_cache(volume: Volume, path: Path, size: int) -> None:
    """As on a mount that has been running: the cache is full of other data, and the metadata has been read once."""
    volume.go_cold("1G")
    with volume.untimed(), open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as source:
        places = range(0, size, 8 * MIB)
        for length, reads in [(MIB, min(1200, len(places))), (4096, len(places))]:
            buffer = mmap.mmap(-1, length)
            for offset in random.Random(length).sample(places, reads):
                os.preadv(source.fileno(), [buffer], offset)


def lookups(volume: Volume, size: int = 64 * GIB, count: int = 500) -> Figures:
    """Random 4 KiB reads of a huge file, by one thread and by 16; then overwrites, with a sync after every 100."""
    figures: Figures = {}
    marks = [4096 * block for block in random.Random(11).sample(range(size // 4096), 3 * count)]
    path = make_huge(volume, size, marks)
    use_cache(volume, path, size)
    with metered(volume, figures, "1 thread"):
        read_at(path, 0, marks[:count], 4096)
    with metered(volume, figures, "16 threads"), ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda first: read_at(path, 0, marks[count + first :: 16], 4096), range(16)))
    with metered(volume, figures, "overwrite", drain=True), open(path, "r+b", buffering=0) as out:
        for done, mark in enumerate(marks, 1):
            os.pwrite(out.fileno(), content(1, mark, 4096), mark)
            if done % 100 == 0:
                os.fdatasync(out.fileno())
    with volume.untimed():
        read_at(path, 1, marks, 4096)
    return figures
