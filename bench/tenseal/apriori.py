"""The miner of `platterfs-bench apriori`: apriori.py CIPHERTEXTS FILE..., with a file for each item.

It encrypts a table of shopping baskets into the files, and says so with a line of JSON. For each line of input it then
finds the frequent sets of items, and answers with another.
"""

from __future__ import annotations

import functools
import itertools
import json
import operator
import os
import random
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from support import RECORD_BYTES, SLOTS, column_in, make_contexts, record_of, seconds, timed

# The share of baskets that hold each item. Four items, five pairs and one of two candidate triples are frequent.
SHARES = (0.7, 0.6, 0.35, 0.25, 0.05, 0.03)
LEAST_SUPPORT = 0.12

Itemset = tuple[int, ...]


def encrypt_item(context: object, path: Path, item: int, records: int) -> int:
    """Returns the plain column, with a byte for each basket."""
    chance = random.Random(item)
    column = bytes(chance.random() < SHARES[item] for _ in range(records * SLOTS))
    with open(path, "r+b") as file:
        for start in range(0, len(column), SLOTS):
            file.write(record_of(context, list(column[start : start + SLOTS])))
    return int.from_bytes(column, "little")


def product_of(itemset: Itemset, products: dict[Itemset, Any]) -> object:
    if itemset not in products:
        products[itemset] = products[itemset[-1:]] * product_of(itemset[:-1], products)
    return products[itemset]


def scan(context: object, paths: list[Path], candidates: list[Itemset], records: int) -> dict[Itemset, Any]:
    """The server's part, which needs no secret key: one pass over the files of the candidates' items."""
    sums: dict[Itemset, Any] = {}
    with ExitStack() as stack:
        files = {item: stack.enter_context(open(paths[item], "rb")) for item in sorted(set().union(*candidates))}
        for _ in range(records):
            with timed("I/O wait"):
                stored = {item: file.read(RECORD_BYTES) for item, file in files.items()}
            with timed("compute"):
                products: dict[Itemset, Any] = {(item,): column_in(context, data) for item, data in stored.items()}
                for itemset in candidates:
                    product = product_of(itemset, products)
                    sums[itemset] = sums[itemset] + product if itemset in sums else product
        for file in files.values():  # as if they were too large for the kernel's cache
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return sums


def candidates_from(frequent: list[Itemset]) -> list[Itemset]:
    """Joins sets that differ in their last item, and keeps those whose every subset is frequent."""
    joined = [first + second[-1:] for first, second in itertools.combinations(frequent, 2) if first[:-1] == second[:-1]]
    return [larger for larger in joined if set(itertools.combinations(larger, len(larger) - 1)) <= set(frequent)]


def mine(secret_key: object, public: object, paths: list[Path], plain: list[int], records: int) -> list[Itemset]:
    found: list[Itemset] = []
    candidates: list[Itemset] = [(item,) for item in range(len(paths))]
    while candidates:
        frequent = []
        for itemset, encrypted in scan(public, paths, candidates, records).items():
            count = sum(encrypted.decrypt(secret_key))
            expected = functools.reduce(operator.and_, (plain[item] for item in itemset)).bit_count()
            if count != expected:
                sys.exit(f"items {itemset}: decrypted {count}, but the plain count is {expected}")
            if count >= LEAST_SUPPORT * records * SLOTS:
                frequent.append(itemset)
        found += frequent
        candidates = candidates_from(frequent)
    return found


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    records, paths = int(sys.argv[1]), [Path(name) for name in sys.argv[2:]]
    private, public = make_contexts()
    plain = [encrypt_item(public, path, item, records) for item, path in enumerate(paths)]
    print("{}", flush=True)
    for _ in sys.stdin:
        seconds.update(dict.fromkeys(seconds, 0))
        found = mine(private.secret_key(), public, paths, plain, records)
        answer = {"io_wait_s": seconds["I/O wait"], "compute_s": seconds["compute"], "frequent_sets": len(found)}
        print(json.dumps(answer | {"largest_set": len(found[-1])}), flush=True)


if __name__ == "__main__":
    main()
