"""The loads of the README: each prepares a volume once, and then yields one run of `seconds` or more at a time."""

from __future__ import annotations

import itertools
import json
import math
import os
import random
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from databases import make_huge, postgres, use_cache
from emulated_disk import run
from loads import (
    CIPHERTEXT,
    GIB,
    Figures,
    content,
    fill,
    need,
    read_at,
    spread_files,
)
from volumes import Volume

PLATTER_RATE_MAX, READS_A_SECOND_MAX = 265e6, 400  # of the emulated drives

Runs = Iterator[Figures]


def fio(*options: str) -> dict[str, Any]:
    quiet = ["--fadvise_hint=0", "--invalidate=0", "--fallocate=none"]
    report = run("fio", "--output-format=json", "--ioengine=psync", "--thread", *quiet, *options)
    return {job["jobname"]: job for job in json.loads(report[report.index("{") :])["jobs"]}


def far_apart(volume: Volume, count: int, seconds: float) -> tuple[dict[int, Path], int]:
    """Files that reserve 160 GB, with the data that the drive can read in that time. Also returns the size of each."""
    size = int(seconds * PLATTER_RATE_MAX / count) // CIPHERTEXT * CIPHERTEXT + CIPHERTEXT
    return spread_files(volume, count, size, 160 * 10**9 // count), size


def alternate(volume: Volume, seconds: float) -> Runs:
    paths, size = far_apart(volume, 2, seconds)
    while True:
        volume.go_cold()
        with ExitStack() as stack:
            sources = {file: stack.enter_context(open(path, "rb", buffering=0)) for file, path in paths.items()}
            start, offset = time.perf_counter(), 0
            while offset < size and time.perf_counter() < start + seconds:
                for file, source in sources.items():
                    need(source.read(CIPHERTEXT) == content(file, offset, CIPHERTEXT), "wrong data")
                offset += CIPHERTEXT
            rate = 2 * offset / (time.perf_counter() - start)
        yield {"Two files read alternately, MB/s": rate / 1e6}


def beside_streams(volume: Volume, seconds: float) -> Runs:
    paths, size = far_apart(volume, 4, seconds)
    with volume.untimed():
        fill(volume.root / "small", 9, size // 4)
    streams = [word for path in paths.values() for word in ("--name=batch", f"--filename={path}", "--bs=1m")]
    short = ["--name=short", "--new_group", f"--filename={volume.root}/small", "--rw=randread", f"--size={size // 4}"]
    while True:
        volume.go_cold()
        limits = [f"--runtime={int(seconds * 1000)}ms", f"--size={size}", "--randrepeat=0", "--group_reporting"]
        report = fio(*limits, *streams, *short, "--rate_iops=5")
        yield {
            "A 4 KiB read beside four streams, ms": report["short"]["read"]["clat_ns"]["mean"] / 1e6,
            "Those streams, MB/s": report["batch"]["read"]["bw_bytes"] / 1e6,
        }


def fsyncs(volume: Volume, seconds: float) -> Runs:
    for number in itertools.count():
        volume.go_cold()
        with open(volume.root / f"log{number}", "wb", buffering=0) as out:
            start, count = time.perf_counter(), 0
            while time.perf_counter() < start + seconds:
                out.write(content(0, count * 1000, 1000))
                os.fsync(out.fileno())
                count += 1
            rate = count / (time.perf_counter() - start)
        yield {"Small synced appends a second": rate}


def database(volume: Volume, seconds: float) -> Runs:
    """Each run has new tables, so that all begin alike."""
    while True:
        rate = postgres(volume, scale=math.ceil(2.5 * min(seconds, 20)), runtime=math.ceil(seconds))["transactions/s"]
        with volume.untimed():
            shutil.rmtree(volume.root / "pg")
        yield {"PostgreSQL, transactions a second": rate}


def huge_file(volume: Volume, seconds: float) -> Runs:
    size, count = math.ceil(3.2 * min(seconds, 20)) * GIB, int(seconds * READS_A_SECOND_MAX) + 1
    marks = [4096 * block for block in random.Random(11).sample(range(size // 4096), count)]
    path = make_huge(volume, size, marks)
    while True:
        use_cache(volume, path, size)
        start, done = time.perf_counter(), 0
        while done < count and time.perf_counter() < start + seconds:
            read_at(path, 0, marks[done : done + 10], 4096)
            done += 10
        yield {"Random 4 KiB reads of a 64 GiB file a second": min(done, count) / (time.perf_counter() - start)}
