"""The parts of `platterfs-bench all` that run real programs or real sizes, beside XFS. suite.py starts this."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import databases
import headline
import programs
import streams
from emulated_disk import run
from loads import CIPHERTEXT, MIB, Figures, metered, need, plant, read_in_turn, shell, spread_files
from volumes import PEERS, PLATTERFS, Volume, fresh_volume

XFS = next(peer for peer in PEERS if peer.name.startswith("XFS"))
HEADLINE_RUNS, HEADLINE_SECONDS = 3, 20
HEADLINES = {
    "alternate": headline.alternate,
    "streams": headline.beside_streams,
    "lookups": headline.huge_file,
    "postgres": headline.database,
    "fsyncs": headline.fsyncs,
}
ROWS: dict[str, Callable[[Volume], Figures]] = {
    "lookups": databases.lookups,
    "postgres": databases.postgres,
    "sqlite": databases.sqlite,
    "rocksdb": databases.rocksdb,
    "sort": programs.sort_merge,
    "parquet": programs.parquet,
    "memmap": programs.memmap,
    "map-write": programs.map_write,
    "hdf5": programs.hdf5,
    "lmdb": programs.lmdb_epoch,
    "epoch": programs.epoch,
    "trees": programs.trees,
    "millions": programs.millions,
    "image": programs.image,
    "mapped": streams.mapped,
    "shards": streams.shards,
    "scatter": streams.scatter,
    "scatter-paced": partial(streams.scatter, rate=20e6),
    "cameras": streams.cameras,
    "crowd": streams.crowd,
    "beside": streams.beside,
}
# What a row needs beyond Python's packages, and the Debian package that has it.
NEEDS = {
    "postgres": ("pg_lsclusters", "postgresql"),
    "rocksdb": ("db_bench", "rocksdb-tools"),
    "image": ("qemu-io", "qemu-utils"),
}


def choose(rows: list[str], known: list[str]) -> list[str]:
    for row in rows or known:
        need(row in known, f"there is no row {row!r}; choose from {', '.join(known)}")
        program, package = NEEDS.get(row, ("sh", ""))
        need(
            shutil.which(program), f"the row {row} needs the package {package}; install it, or choose others with --row"
        )
    return rows or known


def save(results: Path, name: str, title: str, lines: list[list[str]], data: object) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip() for first, *rest in lines]
    (results / f"{name}.txt").write_text("\n".join([title, *text, ""]))
    (results / f"{name}.json").write_text(json.dumps({name: data}, indent=1))


def shown(value: float) -> str:
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def compare_rows(arguments: argparse.Namespace) -> None:
    lines, data = [["row: figure", PLATTERFS.name, XFS.name]], []
    for row in choose(arguments.row, list(ROWS)):
        found = []
        for filesystem in (PLATTERFS, XFS):
            print(f"{row} on {filesystem.name}", file=sys.stderr)
            with fresh_volume(filesystem, arguments.drives[0]) as volume:
                found.append(ROWS[row](volume))
            data.append({"row": row, "label": filesystem.name} | found[-1])
        lines += [[f"{row}: {name}", *(shown(figures[name]) for figures in found)] for name in found[0]]
    save(arguments.results, "real", "Real programs and real sizes (times: less is better)", lines, data)


def measure_headlines(arguments: argparse.Namespace) -> None:
    """btrfs is the quickest peer at syncing, so that row has it too."""
    seconds = HEADLINE_SECONDS * arguments.factor
    cells: dict[str, list[str]] = {}
    data = []
    for row in choose(arguments.row, list(HEADLINES)):
        filesystems = [PLATTERFS, XFS, *(PEERS[-1:] if row == "fsyncs" else [])]
        for drive, filesystem in itertools.product(arguments.drives, filesystems):
            print(f"{row} on {filesystem.name}, {drive} drive", file=sys.stderr)
            with fresh_volume(filesystem, drive) as volume:
                runs = list(itertools.islice(HEADLINES[row](volume, seconds), HEADLINE_RUNS))
            for name in runs[0]:
                values = sorted(figures[name] for figures in runs)
                cell = f"{shown(statistics.median(values))} ({shown(values[0])}-{shown(values[-1])})"
                cells.setdefault(f"{name}: {filesystem.name}", []).append(cell)
                data.append({"figure": name, "drive": drive, "label": filesystem.name, "runs": values})
    order = list(dict.fromkeys(name.split(":")[0] for name in cells))
    lines = [[name, *cells[name]] for name in sorted(cells, key=lambda name: order.index(name.split(":")[0]))]
    title = f"The median of {HEADLINE_RUNS} runs of {seconds:g} s, with the lowest and the highest"
    save(arguments.results, "headline", title, [["", *arguments.drives], *lines], data)


def draw_heads(arguments: argparse.Namespace) -> None:
    """From the drive's own trace of the FHE job, with no command given to either filesystem."""
    size, trace = max(int(384 * MIB * arguments.factor), 2 * CIPHERTEXT), arguments.results / "trace"
    panels, lines, data, longest = [], [["run", "MB/s", "seeks"]], [], 0.0
    for filesystem, colour in ((XFS, "#d95f02"), (PLATTERFS, "#1b6ca8")):
        with fresh_volume(filesystem, arguments.drives[0]) as volume:
            paths = spread_files(volume, 2, size, 80 * 10**9)
            volume.go_cold()
            volume.tell(f"trace {trace}")
            figures: Figures = {}
            with metered(volume, figures, "read"):
                read_in_turn(paths, size, CIPHERTEXT)
            volume.tell("trace off")
            seeks = volume.emulated[0].stats()["seeks"]
        commands = [
            (float(words[1]), int(words[3]))
            for words in map(str.split, trace.read_text().splitlines())
            if int(words[4]) > 32768
        ]
        trace.unlink()
        rate, start, lowest = 2 * size / figures["read, s"] / 1e6, commands[0][0], min(offset for _, offset in commands)
        longest = max(longest, commands[-1][0] - start)
        points = "".join(f"{moment - start:.4f} {(offset - lowest) / 1e9:.2f}\n" for moment, offset in commands)
        title = f"{filesystem.name.split()[0]}: {rate:.0f} MB/s, {seeks:.0f} seeks"
        panels.append(f"set title '{title}' font ',15'\nplot '-' with lines lw 1.2 lc '{colour}'\n{points}e\n")
        lines.append([filesystem.name, shown(rate), f"{seeks:.0f}"])
        data.append({"label": filesystem.name, "mb_per_s": rate, "seeks": seeks})
    script = f"""set terminal svg size 860,300 font 'sans,12' noenhanced background 'white'
        set multiplot layout 1,2
        unset key; set tics scale 0; set grid lt 1 lc '#e0e0e0'; set xrange [0:{longest * 1.02}]; set offsets 0,0,5,5
        set xlabel 'seconds'; set ylabel "the head's position, GB"
        {"".join(panels)}unset multiplot
    """
    with (arguments.results / "heads.svg").open("w") as picture:
        subprocess.run(["gnuplot"], input=script, text=True, stdout=picture, check=True)
    save(arguments.results, "heads", "Two files of 80 GB read alternately", lines, data)


def remove_tree(volume: Volume, count: int, keeps: bool) -> Figures:
    figures: Figures = {}
    with volume.untimed():
        plant(volume.root, {f"tree/{file // 1000}/{file}": 3000 for file in range(count)})
    volume.go_cold()
    before = time.time()
    with metered(volume, figures, "rm -r", drain=True):
        shell(volume, "rm -r tree")
    if keeps:
        volume.go_cold()
        with metered(volume, figures, "undo", drain=True):
            run("platterfs", "undo", "--to", f"@{before:.6f}", volume.root / "tree")
        with volume.untimed():
            need(sum(len(names) for _, _, names in os.walk(volume.root)) == count, "files are missing")
    return figures


def measure_undo(arguments: argparse.Namespace) -> None:
    count, runtime = max(int(100_000 * arguments.factor), 10), max(int(60 * arguments.factor), 1)
    found: list[Figures] = []
    for keep in ("off", "7d"):
        filesystem = replace(PLATTERFS, mkfs=f"{PLATTERFS.mkfs} --keep {keep}")
        with fresh_volume(filesystem, arguments.drives[0]) as volume:
            found.append(
                {f"{count} files: {name}": value for name, value in remove_tree(volume, count, keep != "off").items()}
            )
        for percent in (80, 90):
            with fresh_volume(filesystem, arguments.drives[0]) as volume:
                figures = streams.cameras(volume, runtime=runtime, full=percent / 100)
            found[-1] |= {
                f"cameras, {percent}% full: {name}": figures[name] for name in ("record, disk s", "export, disk s")
            }
    lines = [[name, *(shown(figures[name]) if name in figures else "-" for figures in found)] for name in found[1]]
    save(arguments.results, "undo", "What undo costs", [["keep", "off", "7d"], *lines], found)


PARTS = {"heads": draw_heads, "headline": measure_headlines, "real": compare_rows, "undo": measure_undo}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("results", type=Path)
    parser.add_argument("drives", nargs="+")
    parser.add_argument("--factor", type=float, default=1)
    parser.add_argument("--row", action="append", default=[])
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    try:
        PARTS[arguments.part](arguments)
    except KeyboardInterrupt:
        sys.exit(1)
    except (OSError, RuntimeError, subprocess.CalledProcessError) as error:
        sys.exit(f"platterfs-bench: {error}")


if __name__ == "__main__":
    main()
