"""Other people's filesystem tests, and random loads. Afterwards the mount must be alive, and fsck clean."""

import itertools
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import GIB, MIB, SOURCE, run, wait_until, write_synced

HERE = Path(__file__).parent

# stress-ng's stressors that work on files in the given folder, in groups that run together.
STRESSORS = {
    "names": "chdir dentry dir dirdeep dirmany filename link mknod rename symlink touch",
    "attributes": "access chattr chmod chown file-ioctl inode-flags open utime xattr",
    "locks": "dnotify fcntl flock inotify lease locka lockf lockofd",
    "space": "copy-file fallocate fpunch fsize ioprio seek sync-file",
    "data": "aio aiol hdd iomix mmap msync readahead revio",
}
STRESSOR_SETTINGS = {
    "chdir": "--chdir-dirs=256",
    "copy-file": "--copy-file-bytes=128M",
    "dir": "--dir-dirs=512",
    "dirdeep": "--dirdeep-inodes=2000",
    "fallocate": "--fallocate-bytes=64M",
    "hdd": "--hdd-bytes=64M",
    "iomix": "--iomix-bytes=64M",
    "mmap": "--mmap-file --mmap-bytes=8M",
    "msync": "--msync-bytes=16M",
    "readahead": "--readahead-bytes=32M",
    "revio": "--revio-bytes=32M",
    "sync-file": "--sync-file-bytes=64M",
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} needs cargo 1.85 or later to install")


def assert_alive(volume):
    assert volume.mounted
    write_synced(volume / "alive", b"alive")
    run("platterfs", "scrub", volume.root)


@needs("pjdfstest")
@pytest.mark.time_limit(300)
def test_pjdfstest(block_volume, scratch):
    command = ["pjdfstest", "-c", HERE / "pjdfstest.toml", "-p", block_volume.root, "--secondary-fs", scratch]
    report = run(*command, seconds=280, check=False).stdout
    summary = re.search(r"Summary: (\d+) failed, \d+ skipped, (\d+) passed", report)
    assert summary and summary[1] == "0", "\n".join(line for line in report.splitlines() if not line.endswith("ok"))
    assert int(summary[2]) > 300
    assert_alive(block_volume)


@needs("fsx")
@pytest.mark.parametrize(
    "kind, options, seed", [("image", "", 1), ("loop", "cache=16M,commit=1", 2), ("loop4k", "readahead=0", 3)]
)
def test_fsx(workshop, scratch, kind, options, seed):
    volume = workshop.volume(kind, options=options)
    run("fsx", "-f", HERE / "fsx.toml", "-N", 10_000, "-S", seed, "-P", scratch, volume / "file", seconds=100)
    data = (volume / "file").read_bytes()
    volume.remount()
    assert (volume / "file").read_bytes() == data
    assert_alive(volume)


@needs("fsx")
def test_fsx_on_a_pool_that_changes_and_loses_a_disk(workshop, scratch):
    spare, *disks, ssd = (workshop.emulated_disk(256 * MIB, profile) for profile in ["desktop"] * 4 + ["ssd"])
    volume = workshop.volume(disks=[*disks, ssd], mkfs=["--copies", 2], options="cache=4M,commit=1")
    root, file = volume.root, volume / "file"
    file.touch()
    commands = [
        ["layout", file, "device=1"],
        ["defrag", file],
        ["device", "replace", root, disks[1], spare],
        ["layout", file, "copies=3"],
        ["protect", root],
        ["defrag", "--compact", root],
        ["layout", file, "copies=2"],
        ["scrub", root],
        ["device", "balance", root],
        ["protect", root],
    ]

    def administer():
        wait_until(lambda: file.stat().st_size, "fsx to begin")
        for words in commands:
            run("platterfs", *words)
        spare.tell("cut")

    with ThreadPoolExecutor(1) as pool:
        administrator = pool.submit(administer)
        for seed in itertools.count(4):
            last = administrator.done()
            run("fsx", "-f", HERE / "fsx.toml", "-N", 1000, "-S", seed, "-P", scratch, file, seconds=100)
            if last:
                break
        administrator.result()
    data = file.read_bytes()
    volume.unmount()
    spare.tell("power on")
    volume.disks[1] = spare
    volume.mount()
    assert file.read_bytes() == data
    assert_alive(volume)


@pytest.mark.parametrize("group", STRESSORS)
def test_stress_ng(workshop, group):
    volume = workshop.volume("loop", 4 * GIB)
    words = " ".join(f"--{name}=1 {STRESSOR_SETTINGS.get(name, '')}" for name in STRESSORS[group].split()).split()
    run("stress-ng", "--verify", "--timeout=4", "--temp-path", volume.root, *words, cwd=volume.root, seconds=100)
    assert_alive(volume)


def test_rivals_on_a_volume_that_keeps_filling_up(workshop):
    volume = workshop.volume("loop", 64 * MIB, options="cache=4M,commit=1")
    free = os.statvfs(volume.root).f_bfree
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda seed: run(sys.executable, HERE / "scramble.py", seed, 5, cwd=volume.root), range(5)))
    run("platterfs", "scrub", volume.root)
    run("find", volume.root, "-mindepth", 1, "-delete")
    wait_until(lambda: os.statvfs(volume.root).f_bfree == free, "the space to come back")


@needs("fsx")
def test_a_short_soak():
    assert "clean" in run(SOURCE / "tests/soak", "--seconds", 5, "--size-mib", 512, seconds=110).stdout
