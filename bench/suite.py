#!/usr/bin/env python3
"""`platterfs-bench all` and `compare`: formats and mounts a disk for each experiment, and gathers the results."""

from __future__ import annotations

import argparse
import os
import platform
import re
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

sys.dont_write_bytecode = True

from emulated_disk import PROFILES, run  # noqa: E402
from limits import PROGRAM, measure_limits  # noqa: E402
from volumes import PEERS, PLATTERFS, Filesystem, UnavailableError, Volume, fresh_volume  # noqa: E402

SPREAD_BYTES = 160 * 10**9  # as in the first study: two files of 80 GB
POOL_DISKS = {"readers": 10, "root": 4}  # one for each reader
RECORDED = {"mix": 0.25, "everyday": 0.25, "alternate": 0.05, "eviction": 1}  # workloads to trace, and their factors
HEADLINE_DRIVES = ["desktop", "budget", "datacenter"]
REAL_PACKAGES = "duckdb==2.0.1 pyarrow==27.0.0 h5py==3.16.0 lmdb==3.0.0"
ON_THE_PAGE = ("fhe", "mix", "everyday", "limits", "headline", "real", "undo")  # other tables are published as files


@dataclass
class Suite:
    arguments: argparse.Namespace
    results: Path  # of the part that is running
    drives: set[str] = field(default_factory=set)  # the emulated ones that it has used

    def volume(
        self, filesystem: Filesystem = PLATTERFS, drive: str = "desktop", disks: int = 1, options: str = ""
    ) -> AbstractContextManager[Volume]:
        drive = self.arguments.drive or drive
        self.drives.add(drive)
        return fresh_volume(filesystem, drive, disks, options, self.arguments.device)

    def bench(self, *words: object) -> None:
        self.call([PROGRAM, *map(str, words), "--output", str(self.results)], words[0])

    def call(self, command: list[str], name: object) -> None:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                code = process.wait()
            finally:
                process.terminate()
                process.wait()
        if code:
            raise RuntimeError(f"{name} failed")

    def experiment(self, name: str, volume: Volume, *words: object) -> None:
        controls = [f"--control={disk.control}" for disk in volume.emulated]
        free = shutil.disk_usage(volume.root).free
        spread = free * 3 // 4 if name == "distance" else min(SPREAD_BYTES, free // 2)
        if name != "scale":
            words += (f"--spread={spread}",)
        if name != "fhe":
            words += ("--mount-command", shlex.join(volume.mount_command))
        self.bench(name, volume.root, f"--factor={self.arguments.factor}", *controls, *words)

    def on_platterfs(self, name: str) -> None:
        with self.volume() as volume:
            self.experiment(name, volume)

    def on_every_filesystem(self, name: str) -> None:
        for filesystem in (PLATTERFS, *PEERS):
            print(f"{name} on {filesystem.name}", file=sys.stderr)
            try:
                with self.volume(filesystem) as volume:
                    self.experiment(name, volume, "--label", filesystem.name)
            except UnavailableError as error:
                if filesystem is PLATTERFS:
                    raise
                print(f"Leaving out {filesystem.name}: {error}", file=sys.stderr)

    def on_budget_drive(self, name: str) -> None:
        """The comparison again. Its tables get names of their own."""
        if self.arguments.device:
            print(f"Leaving out {name}, which is about an emulated drive", file=sys.stderr)
            return
        suite = Suite(argparse.Namespace(**vars(self.arguments) | {"drive": name}), self.results, self.drives)
        for part in COMPARISON:
            suite.on_every_filesystem(part)
        for file in list(self.results.iterdir()):
            file.rename(file.with_name(f"{name}_{file.name}"))

    def simulate(self, name: str) -> None:
        """The given traces, and some of our own. A small cache lets reads that repeat reach the disk."""
        with tempfile.TemporaryDirectory() as folder:
            traces = [Path(folder) / workload for workload in RECORDED]
            for trace in traces:
                with self.volume(options=f"cache=8M,trace={trace}") as volume:
                    volume.tell("timing off")
                    factor = max(RECORDED[trace.name] * min(self.arguments.factor, 1), 0.001)
                    run(PROGRAM, trace.name, f"--factor={factor}", volume.root)
            self.bench(name, f"--drive={self.arguments.drive or 'desktop'}", *self.arguments.trace, *traces)

    def on_one_disk_and_many(self, name: str) -> None:
        """On slow disks, so that ten of them do not outrun the processor."""
        for disks in sorted({1, len(self.arguments.device) or POOL_DISKS[name]}):
            with self.volume(drive="laptop", disks=disks) as volume:
                self.experiment(name, volume, "--label", "1 disk" if disks == 1 else f"{disks} disks")

    def scale(self, name: str) -> None:
        """Also with a cache far smaller than the metadata, so that the bound on memory is put to the test."""
        for options in ("cache=1G", "cache=64M"):
            with self.volume(drive="nearline", options=options) as volume:
                self.experiment(name, volume, "--keep", "--label", options)

    def limits(self, name: str) -> None:
        """On volumes of its own, which are larger than any that --device could name."""
        drive = self.arguments.drive or "nearline"
        self.drives.add(drive)
        measure_limits(self.results, self.arguments.factor, drive)

    def at_real_size(self, name: str) -> None:
        """These read the emulated drive's counters, and real.py has its own Python environment."""
        if self.arguments.device:
            print(f"Leaving out {name}, which is about an emulated drive", file=sys.stderr)
            return
        drives = [self.arguments.drive] if self.arguments.drive else HEADLINE_DRIVES[: 3 if name == "headline" else 1]
        self.drives.update(drives)
        beside = Path(__file__).with_name
        command = [beside("python-with"), REAL_PACKAGES, beside("real.py"), name, self.results, *drives]
        self.call(
            [*map(str, command), f"--factor={self.arguments.factor}", *(f"--row={row}" for row in self.arguments.row)],
            name,
        )


PARTS: dict[str, Callable[[Suite, str], None]] = {
    "fhe": Suite.on_every_filesystem,
    "mix": Suite.on_every_filesystem,
    "everyday": Suite.on_every_filesystem,
    "budget": Suite.on_budget_drive,
    "alternate": Suite.on_platterfs,
    "distance": Suite.on_platterfs,
    "online": Suite.on_platterfs,
    "transactions": Suite.on_platterfs,
    "simulate": Suite.simulate,
    "eviction": Suite.on_platterfs,
    "power": Suite.on_platterfs,
    "readers": Suite.on_one_disk_and_many,
    "prefetch": Suite.on_platterfs,
    "scale": Suite.scale,
    "limits": Suite.limits,
    # Last, since they download packages on first use.
    "heads": Suite.at_real_size,
    "headline": Suite.at_real_size,
    "real": Suite.at_real_size,
    "undo": Suite.at_real_size,
    "apriori": Suite.on_platterfs,
    "root": Suite.on_one_disk_and_many,
}
COMPARISON = ["fhe", "mix"]


def confirm_formatting(devices: list[str], agreed: bool) -> None:
    for device in devices:
        if not stat.S_ISBLK(os.stat(device).st_mode):
            raise RuntimeError(f"{device} is not a block device; name a partition, or none for an emulated disk")
        try:
            os.close(os.open(device, os.O_RDONLY | os.O_EXCL))
        except OSError as error:
            raise RuntimeError(f"{device}: {error.strerror}; name a partition that is not in use") from None
    if devices and not agreed:
        print(run("lsblk", "--paths", "--output=NAME,SIZE,FSTYPE,LABEL,MODEL", *devices))
        print(f"This erases everything on {', '.join(devices)}. Type yes to go on: ", end="", flush=True)
        if sys.stdin.readline().strip().lower() != "yes":
            raise RuntimeError("not confirmed; nothing was written")


def keep(file: Path, folder: Path) -> None:
    """Copies a result, which then belongs to whoever called sudo."""
    made = [] if folder.exists() else [folder]
    folder.mkdir(parents=True, exist_ok=True)
    for path in [*made, shutil.copyfile(file, folder / file.name)]:
        os.chown(path, int(os.environ.get("SUDO_UID", -1)), int(os.environ.get("SUDO_GID", -1)))


def publish(table: Path, folder: Path, conditions: str) -> None:
    """Replaces the table and its charts, and what stands between its markers in the README."""
    name, text, readme = table.stem, table.read_text(), folder / "README.md"
    block = ""
    for chart in [*table.parent.glob(f"{name}.svg"), *sorted(table.parent.glob(f"{name}-*.svg"))]:
        keep(chart, folder / "charts")
        title = text.splitlines()[0] if chart.stem == name else chart.stem.replace("-", ": ")
        block += f"![{title}](charts/{chart.name})\n\n"
    if name in ON_THE_PAGE:
        block += f"```text\n{text}```\n\n{conditions}\n"
    else:
        keep(table, folder / "charts")
        block += f"[{'The figures' if block else text.splitlines()[0]}](charts/{table.name}). {conditions}\n"
    markers = rf"(<!-- {name} -->\n).*?(<!-- end -->)"
    readme.write_text(re.sub(markers, lambda found: found[1] + block + found[2], readme.read_text(), flags=re.DOTALL))


def conditions_of(part: str, suite: Suite) -> str:
    drives = " and ".join(sorted(suite.drives)).replace(" and ", ", ", max(len(suite.drives) - 2, 0))
    if part == "simulate":
        return f"Simulated {drives} disk."
    disk = "A real disk" if suite.arguments.device else f"Emulated {drives} disk"
    kernel = ".".join(platform.release().split(".")[:2])
    return f"{disk}, size factor {suite.arguments.factor:g}, {os.cpu_count()} processors, Linux {kernel}."


def run_part(part: str, arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        suite = Suite(arguments, Path(folder))
        PARTS[part](suite, part)
        for file in suite.results.iterdir():
            keep(file, arguments.output)
        for table in sorted(suite.results.glob("*.txt"), key=lambda path: path.stat().st_mtime_ns):
            print(f"\n{table.read_text()}", end="")
            if arguments.publish and (part != "simulate" or arguments.trace):
                publish(table, arguments.publish, conditions_of(part, suite))
        if suite.drives:
            print(conditions_of(part, suite), end="\n\n", flush=True)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"platterfs-bench: {message}; see {self.prog} --help\n")


def parse_arguments(command: str, words: list[str]) -> argparse.Namespace:
    parser = Parser(prog=f"platterfs-bench {command}", description="Formats, mounts, measures and cleans up.")
    add = parser.add_argument
    add("--device", action="append", default=[], metavar="PARTITION", help="erase and use it; repeat for a pool")
    add("--yes", action="store_true", help="erase without asking")
    add("--drive", choices=PROFILES, help="the emulated drive (default: depends on the part)")
    add("--factor", type=float, default=1, metavar="NUMBER", help="multiply the default sizes and durations")
    add("--output", type=Path, default=Path("results"), metavar="FOLDER", help="for results (default: results)")
    add("--publish", type=Path, metavar="FOLDER", help="also update README.md and charts/ there")
    if command == "all":
        add("--trace", action="append", default=[], help="for `simulate`; repeatable; it records others itself")
        add("--row", action="append", default=[], help="for `real` and `headline`: only this; repeatable")
        add("parts", nargs="*", metavar="PART", help=f"only these: {', '.join(PARTS)}")
    arguments = parser.parse_intermixed_args(words)
    arguments.parts = (arguments.parts or list(PARTS)) if command == "all" else COMPARISON
    for part in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {part!r}")
    if not 0.001 <= arguments.factor <= 1000:
        parser.error("--factor must be from 0.001 to 1000")
    if arguments.publish and not (arguments.publish / "README.md").is_file():
        parser.error(f"{arguments.publish} has no README.md")
    return arguments


def main() -> None:
    arguments = parse_arguments(sys.argv[1], sys.argv[2:])
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if os.geteuid() != 0:
            raise RuntimeError("formatting and mounting need root; run it with sudo")
        confirm_formatting(arguments.device, arguments.yes)
        for part in arguments.parts:
            run_part(part, arguments)
    except KeyboardInterrupt:
        sys.exit("platterfs-bench: interrupted")
    except (OSError, RuntimeError) as error:
        sys.exit(f"platterfs-bench: {error}")


if __name__ == "__main__":
    main()
