"""Counts how many shopping baskets hold each pair of items, on encrypted data read alternately from DIR.

Each item has a file of ciphertexts: its column of the table, 16,384 baskets to a ciphertext.
"""

from __future__ import annotations

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import tenseal

SLOTS = 16384
PLAIN_MODULUS = 786433
# Ciphertexts are compressed and differ a little in length, so each is stored with its length in a record of one size.
RECORD_BYTES = 940 * 1024
LENGTH_BYTES = 4

Pair = tuple[int, int]
seconds: dict[str, float] = {"I/O wait": 0, "compute": 0}


@contextmanager
def timed(account: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[account] += time.perf_counter() - start


def make_contexts() -> tuple[Any, Any]:
    """With the secret key, and without."""
    private = tenseal.context(tenseal.SCHEME_TYPE.BFV, SLOTS, PLAIN_MODULUS, [51] * 5)
    public = private.copy()
    public.make_context_public()
    return private, public


def record_of(context: object, column: list[int]) -> bytes:
    ciphertext: bytes = tenseal.bfv_vector(context, column).serialize()
    assert len(ciphertext) <= RECORD_BYTES - LENGTH_BYTES
    return (len(ciphertext).to_bytes(LENGTH_BYTES, "little") + ciphertext).ljust(RECORD_BYTES, b"\0")


def column_in(context: object, record: bytes) -> Any:  # noqa: ANN401 (TenSEAL has no types)
    return tenseal.bfv_vector_from(context, record[LENGTH_BYTES:][: int.from_bytes(record[:LENGTH_BYTES], "little")])


def pairs_of(paths: list[Path]) -> Iterator[Pair]:
    return itertools.combinations(range(len(paths)), 2)


def encrypt_columns(context: object, paths: list[Path], records: int) -> Counter[Pair]:
    """Returns the counts, taken from the plain data."""
    chance = random.Random(0)
    counts: Counter[Pair] = Counter()
    for record in range(records):
        columns = [[int(chance.random() < 1 / (item + 2)) for _ in range(SLOTS)] for item in range(len(paths))]
        for first, second in pairs_of(paths):
            counts[first, second] += sum(a & b for a, b in zip(columns[first], columns[second], strict=True))
        for path, column in zip(paths, columns, strict=True):
            with open(path, "r+b") as file:
                file.seek(record * RECORD_BYTES)
                file.write(record_of(context, column))
    return counts


def count_encrypted(context: object, paths: list[Path], records: int) -> dict[Pair, Any]:
    """Needs no secret key. Each slot of a result counts the baskets that fell into that slot."""
    sums: dict[Pair, Any] = {}
    with ExitStack() as stack:
        files = [stack.enter_context(open(path, "rb")) for path in paths]
        for _ in range(records):
            with timed("I/O wait"):
                stored = [file.read(RECORD_BYTES) for file in files]
            with timed("compute"):
                columns = [column_in(context, data) for data in stored]
                for pair in pairs_of(paths):
                    both = columns[pair[0]] * columns[pair[1]]
                    sums[pair] = sums[pair] + both if pair in sums else both
    return sums


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/tenseal/run", description=__doc__)
    parser.add_argument("directory", type=Path, metavar="DIR")
    parser.add_argument("--items", type=int, default=3, metavar="N", help="files (default: 3)")
    parser.add_argument("--ciphertexts", type=int, default=32, metavar="N", help="in each file (default: 32)")
    parser.add_argument("--striped", action="store_true", help="interleave the files; DIR must be on platterfs")
    arguments = parser.parse_args()
    if arguments.items < 2 or not 0 < arguments.ciphertexts < PLAIN_MODULUS // 2:
        parser.error(f"give at least 2 items, and from 1 to {PLAIN_MODULUS // 2 - 1} ciphertexts")
    if not arguments.directory.is_dir():
        parser.error(f"{arguments.directory} is not a directory")
    if arguments.striped and not shutil.which("platterfs"):
        parser.error("--striped needs the platterfs command on PATH")
    return arguments


def go_cold(paths: list[Path]) -> None:
    for path in paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if shutil.which("platterfs-bench"):
        subprocess.run(["platterfs-bench", "cold", paths[0].parent], check=True)
    else:
        print("platterfs-bench is not on PATH, so a platterfs daemon keeps its cache", file=sys.stderr)


def main() -> None:
    arguments = parse_arguments()
    records = arguments.ciphertexts
    context, public = make_contexts()
    with tempfile.TemporaryDirectory(prefix="tenseal-", dir=arguments.directory) as folder:
        paths = [Path(folder) / f"item{item}" for item in range(arguments.items)]
        for path in paths:
            path.touch()
        if arguments.striped:
            sizes = [f"--unit={RECORD_BYTES}", f"--size={records * RECORD_BYTES}"]
            subprocess.run(["platterfs", "stripe", *sizes, *paths], check=True, stdout=subprocess.DEVNULL)
        expected = encrypt_columns(public, paths, records)
        go_cold(paths)
        sums = count_encrypted(public, paths, records)

    for pair, encrypted in sums.items():
        count = sum(encrypted.decrypt(context.secret_key()))
        if count != expected[pair]:
            sys.exit(f"items {pair}: decrypted {count}, but the plain count is {expected[pair]}")
        print(f"items {pair}: in {count} of {records * SLOTS} baskets, as in the plain data")
    megabytes = records * len(paths) * RECORD_BYTES / 1e6
    print(f"{megabytes:.0f} MB read;", ", ".join(f"{account} {spent:.2f} s" for account, spent in seconds.items()))


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench/tenseal/run: {error}")
