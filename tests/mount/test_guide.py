"""Runs the commands of platterfs-guide(7) as they stand, with the test's disks and folders in place of the reader's."""

import random
import re
import shutil
import time
from pathlib import Path

import pytest

from fixtures import manifest
from harness import MIB, SOURCE, run, run_json, write_synced

PAGE = (SOURCE / "man/platterfs-guide.7.scd").read_text()
SECTIONS = dict(re.findall(r"^# ([^\n]+)\n(.*?)(?=^# |\Z)", PAGE, re.M | re.S))
DATA = random.Random(1).randbytes(3 * MIB)
SIZE = 256 * MIB


class Reader:
    """Follows one section, a block of commands at a time. Each disk that it names is a blank image at first."""

    def __init__(self, workshop, section):
        self.workshop, self.home = workshop, workshop.new_folder()
        self.blocks = re.findall(r"^```\n(.*?)^```", SECTIONS[section], re.M | re.S)
        self.disks = {name: workshop.disk(size=SIZE) for name in ("sdb1", "sdc1", "sdd1", "sde1", "nvme0n1p3")}
        self.volume = workshop.adopt(self.disks["sdb1"])
        self.words = {f"/dev/{name}": disk for name, disk in self.disks.items()}
        self.words |= {"/srv/data": self.volume.root, "/mnt": workshop.new_folder(), "/etc": self.home}
        self.words["mount -t platterfs"] = "mount.platterfs"  # mount(8) finds only installed helpers

    def use(self, *names):
        self.volume.disks = [self.disks[name] for name in names]

    def begin_with(self, *names, mkfs=()):
        self.use(*names)
        run("mkfs.platterfs", *mkfs, *self.volume.disks)
        self.volume.mount()
        return self.volume

    def step(self, allowed=(), before=""):
        """Runs the next block, and returns its output. Each command must exit with 0 or an `allowed` status."""
        script = re.sub("|".join(self.words), lambda found: str(self.words[found[0]]), self.blocks.pop(0))
        guard = f"trap 'case $? in {'|'.join(map(str, [0, *allowed]))}) ;; *) exit 1 ;; esac' ERR"
        return self.volume.start("bash", "-c", "\n".join([guard, before, script, "wait"]), cwd=self.home).stdout


@pytest.fixture
def reader(workshop, request):
    """For the section that the test is named after. The test must run all its blocks."""
    made = Reader(workshop, request.node.name.removeprefix("test_").replace("_", " ").upper())
    yield made
    assert made.blocks == []


def test_every_task_has_a_test():
    tasks = {f"test_{name.lower().replace(' ', '_')}" for name, text in SECTIONS.items() if "```" in text}
    assert tasks - set(globals()) == {"test_serve_a_volume_with_xrootd"}  # test_xrootd.py runs that configuration


def put(path, device=None):
    path.parent.mkdir(exist_ok=True)
    if device is not None:
        run("platterfs", "layout", path.parent, f"device={device}")
    write_synced(path, DATA)


def group_of(path):
    return run_json("platterfs", "frag", "--json", path)["files"][0]["group"]


def test_make_a_batch_job_fast(reader):
    volume = reader.begin_with("sdb1")
    for name in "ab":
        put(volume / "fhe" / name)
    assert "Nothing has been moved" in reader.step()
    reader.step()
    reader.step()
    assert group_of(volume / "fhe/a") == group_of(volume / "fhe/b") is not None
    reader.step()
    for name in "ab":
        put(volume / "next" / name)
    assert group_of(volume / "next/a") == group_of(volume / "next/b") is not None

    volume.remount()
    (reader.home / "list.txt").write_text(f"{volume / 'fhe/a'}\n{volume / 'next/b'}\n")
    (reader.home / "job").symlink_to(shutil.which("true"))
    reader.step()
    fetched = run_json("platterfs", "stat", "--json", volume.root)["patterns"]["prefetch"]["readahead_fetched"]
    assert fetched * 4096 == 2 * len(DATA)


def test_find_out_why_a_job_is_slow(reader):
    put(reader.begin_with("sdb1") / "fhe/a")
    assert re.search(r"^Device 0 .*\n.*bound the load", reader.step(), re.M)
    assert "Nothing to do" in reader.step()


def test_move_in_from_full_ext4_disks(reader):
    old = reader.workshop.new_folder()
    put(old / "films/one")
    (old / "link").symlink_to("nowhere")
    (old / "again").hardlink_to(old / "films/one")
    run("mkfs.ext4", "-qF", "-d", old, reader.disks["sdb1"])
    reader.use("sdd1", "sdb1")
    for _ in range(3):
        reader.step()
    reader.volume.remount()
    assert (reader.volume / "disk1/again").read_bytes() == DATA
    assert (reader.volume / "disk1/films/one").stat().st_nlink == 2


def test_protect_a_folder(reader):
    volume = reader.begin_with("sdb1", "sdc1")
    put(volume / "photos/one")
    reader.step()
    assert run_json("platterfs", "usage", "--json", volume.root)["total"]["two_copies_bytes"] == len(DATA)


def test_replace_a_failing_disk(reader):
    volume = reader.begin_with("sdb1", "sdc1")
    put(volume / "films/one", device=1)
    assert "is healthy" in reader.step()
    reader.use("sdb1", "sde1")
    volume.remount()
    assert (volume / "films/one").read_bytes() == DATA


def test_recover_after_losing_disks(reader):
    volume = reader.begin_with("sdb1", "sdc1", "nvme0n1p3", "sdd1")
    put(volume / "films/one", device=2)
    put(volume / "photos/one", device=3)
    volume.unmount()
    reader.disks["nvme0n1p3"].image.unlink()
    reader.step()
    reader.step(allowed=[3])
    assert (reader.home / "to-restore.txt").read_text() == f"{volume / 'films/one'}\n"
    put(volume / "films/one")
    volume.unmount()

    for name in ("sdb1", "sdc1", "sde1"):
        reader.disks[name].image.unlink()
    reader.step()
    assert (reader.home / "rescued/one").read_bytes() == DATA

    reader.use("sdd1")
    refusal = volume.mount(check=False)
    assert refusal.returncode and "metadata" in refusal.stderr
    reader.step(allowed=[1, 4])
    assert (volume / "photos/one").read_bytes() == DATA


def test_recover_after_a_mistake(reader):
    volume = reader.begin_with("sdb1")
    put(volume / "photos/one")
    reader.step()
    reader.words["10m"] = f"@{time.time():.6f}"
    shutil.rmtree(volume / "photos")
    assert "photos/one" in reader.step()
    for mistake in (["wipefs", "--all"], ["mkswap", "--force"]):
        volume.unmount()
        run(*mistake, volume.disk)
        assert volume.mount(check=False).returncode
        reader.step(allowed=[1])
        volume.mount()
        assert (volume / "photos/one").read_bytes() == DATA


def test_let_disks_sleep(reader):
    volume = reader.begin_with("sdb1", "sdc1")
    while reader.blocks:
        reader.step()
    options = run_json("platterfs", "tune", "--json", volume.root)["options"]
    assert (options["spindown"], options["power"]) == ("600", "save")
    added = run_json("platterfs", "device", "list", "--json", volume.root)["devices"][-1]
    assert added["class"] == "ssd"
    reader.use("sdb1", "sdc1", "nvme0n1p3")


def test_encrypt_with_luks(reader):
    """Without the kernel's device-mapper, which containers lack, nothing here is encrypted.

    `cryptsetup open` only tests the key, and a loop device over the disk's payload stands in for the mapping.
    """
    mapper = reader.words["/dev/mapper"] = reader.workshop.new_folder()
    for number, name in enumerate(("sdb1", "sdc1"), 1):
        payload = reader.workshop.attach(reader.disks[name], "--offset", 16 * MIB)
        (mapper / f"closed-data{number}").symlink_to(payload)
    reader.volume.disks = [mapper / "data1", mapper / "data2"]
    reader.step(
        before=f"""cryptsetup() {{
            case $1 in
            luksFormat) command cryptsetup "$@" --pbkdf=pbkdf2 --pbkdf-force-iterations=1000 ;;
            open) command cryptsetup "$@" --test-passphrase && mv {mapper}/{{closed-,}}"${{@: -1}}" ;;
            esac
        }}"""
    )
    put(reader.volume / "photos/one")
    assert (reader.home / "data.key").stat().st_mode & 0o077 == 0
    header = run_json("cryptsetup", "luksDump", "--dump-json-metadata", reader.disks["sdb1"])
    assert int(header["segments"]["0"]["offset"]) == 16 * MIB


def test_upgrade(reader):
    (image,), files = manifest.load("v2-clean", reader.workshop.new_folder())
    Path(image).rename(reader.disks["sdb1"])
    reader.volume.mount("ro")
    assert "version=2" in run("platterfs", "dump", shutil.copy(reader.volume.disk, reader.home)).stdout
    assert "Daemon: version" in reader.step()
    reader.volume.remount("ro")
    assert manifest.describe(reader.volume.root) == files
    reader.volume.unmount()
    assert "version=3" in run("platterfs", "dump", reader.volume.disk).stdout
