"""The analysis of `platterfs-bench root`: events.py CLUSTERS FILE.

It writes a ROOT file with one tree, and says so with a line of JSON. For each line of input it then opens the file,
reads a few branches, checks them, and answers with the time that it took.
"""

from __future__ import annotations

import json
import signal
import sys
import time
import zlib
from pathlib import Path

import numpy
import uproot

BRANCHES = [f"quantity{number}" for number in range(24)]
WANTED = BRANCHES[2::8]
CLUSTER_EVENTS = 25_000  # each branch has a basket of 100 KB in each cluster, before compression


def write(path: Path, clusters: int) -> dict[str, int]:
    """Returns a checksum of each branch."""
    chance, sums = numpy.random.default_rng(0), dict.fromkeys(BRANCHES, 0)
    with uproot.recreate(path) as file:
        tree = file.mktree("events", dict.fromkeys(BRANCHES, "float32"))
        for _ in range(clusters):
            cluster = {name: chance.standard_normal(CLUSTER_EVENTS, "float32") for name in BRANCHES}
            tree.extend(cluster)
            sums = {name: zlib.crc32(cluster[name], sums[name]) for name in BRANCHES}
    return sums


def read(path: Path, sums: dict[str, int]) -> dict[str, float]:
    start = time.perf_counter()
    with uproot.open(path) as file:
        tree = file["events"]
        arrays = tree.arrays(WANTED, library="np")
        seconds = time.perf_counter() - start
        for name in WANTED:
            if zlib.crc32(arrays[name]) != sums[name]:
                sys.exit(f"{path} holds wrong data in the branch {name}")
        return {"seconds": seconds, "bytes": sum(tree[name].compressed_bytes for name in WANTED)}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    path = Path(sys.argv[2])
    sums = write(path, int(sys.argv[1]))
    read(path, sums)  # uproot loads much of itself on first use
    print("{}", flush=True)
    for _ in sys.stdin:
        print(json.dumps(read(path, sums)), flush=True)


if __name__ == "__main__":
    main()
