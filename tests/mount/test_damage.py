"""fsck.platterfs, platterfs scrub and platterfs dump, on volumes that were damaged behind their back."""

import errno
import hashlib
import json
import os
import random
import re
import threading

import pytest

from harness import KIB, MIB, SOURCE, run, run_json, run_on_terminal, write_synced

BLOCK = 4096
SMALL = 64 * MIB


def dump(volume, word, *flags):
    """The fields of each line that starts with `word`."""
    lines = run("platterfs", "dump", *flags, *volume.disks).stdout.splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line.split()[0] == word]


def destroy(volume, address, blocks=1):
    """`address` is DEVICE:BLOCK, as dump prints it."""
    device, block = map(int, address.split(":"))
    with open(volume.disks[device], "r+b") as disk:
        disk.seek(block * BLOCK)
        disk.write(b"\xa5" * (blocks * BLOCK))
        disk.flush()
        os.fsync(disk.fileno())


def destroy_node(volume, node):
    destroy(volume, node["at"])
    destroy(volume, node["twin"])


def address_in_file(volume, inode, offset):
    for extent in dump(volume, "extent", "--inode", inode):
        index = offset // BLOCK - int(extent["logical"])
        if 0 <= index < int(extent["length"]):
            assert extent["chunk"] == "0"
            device, start = extent["start"].split(":")
            return f"{device}:{int(start) + index}"
    raise AssertionError(f"no extent at {offset}")


def digest(volume):
    return [hashlib.sha256(disk.image.read_bytes()).digest() for disk in volume.disks]


def contents(seed, size):
    return random.Random(seed).randbytes(size)


def populate(volume, count=400):
    files = {f"folder{index % 4}/file{index}": contents(index, 100 + 37 * index) for index in range(count)}
    for name, data in files.items():
        (volume / name).parent.mkdir(exist_ok=True)
        (volume / name).write_bytes(data)
    volume.unmount()
    return files


def expect_repair(volume, name, flag="-y"):
    before = digest(volume)
    look = volume.fsck("-n", check=False)
    assert (look.returncode, digest(volume)) == (4, before)
    assert f"[{name}]" in look.stdout
    assert volume.fsck(flag, check=False).returncode == 1
    assert volume.fsck("-n").returncode == 0
    volume.mount()


def expect_files(volume, files):
    assert {name: (volume / name).read_bytes() for name in files} == files


@pytest.fixture
def small(workshop):
    return workshop.volume(size=SMALL)


def test_no_mode_changes_a_sound_volume_even_after_a_crash(small):
    write_synced(small / "file", b"kept")
    small.kill()
    before = digest(small)
    for flags in (["-n"], ["-p"], ["-a"], ["-y"], ["-f"], ["-pf"]):
        assert "the next mount will recover it" in small.fsck(*flags).stdout
    assert digest(small) == before
    small.mount()
    assert (small / "file").read_bytes() == b"kept"


@pytest.mark.parametrize("flags", [[], ["-n", "-y", "x"], ["-z", "x"], ["--nonsense", "x"]])
def test_wrong_usage_exits_16(flags):
    result = run("fsck.platterfs", *flags, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (16, 1)


def test_what_cannot_be_checked_exits_8(workshop, any_volume):
    for disk, cause in [(any_volume.disk, "in use|mounted"), (workshop.disk(), "not a platterfs"), ("/no/such", "")]:
        result = run("fsck.platterfs", "-y", disk, check=False)
        assert result.returncode == 8 and str(disk) in result.stderr and re.search(cause, result.stderr)


def test_fsck_waits_for_the_daemon_after_umount(small):
    (small / "file").write_bytes(contents(1, 20 * MIB))
    run("umount", small.root)
    assert "recover" not in small.fsck().stdout


@pytest.mark.parametrize(("name", "block"), [("label", 0), ("label", SMALL // BLOCK - 1), ("stamp", 1), ("slot", 16)])
def test_preening_restores_a_fixed_place(small, name, block):
    files = populate(small, 10)
    destroy(small, f"0:{block}")
    expect_repair(small, name, "-p")
    expect_files(small, files)


def test_no_label_is_restored_over_another_filesystem(small):
    small.unmount()
    small.expect_clean = False
    run("mkfs.ext4", "-qF", "-E", "nodiscard", small.disk, "32M")
    before = digest(small)
    result = small.fsck("-y", check=False)
    assert result.returncode == 8 and "ext4" in result.stderr and "--take-back" in result.stderr
    assert digest(small) == before


def test_a_volume_without_any_slot_is_left_alone(small):
    small.unmount()
    small.expect_clean = False
    for slot in dump(small, "slot"):
        destroy(small, f"0:{slot['block']}")
    before = digest(small)
    assert small.fsck("-y", check=False).returncode == 4 + 8
    assert digest(small) == before
    result = run("platterfs", "dump", small.disk, check=False)
    assert result.returncode == 1 and result.stdout.count("valid=0") == 2


def test_a_destroyed_root_loses_nothing_and_needs_consent(small):
    files = populate(small)
    root = dump(small, "node", "--nodes")[0]
    assert root["level"] == "1"
    destroy_node(small, root)
    assert small.fsck("-p").returncode == 0
    assert small.fsck("-p", "-f", check=False).returncode == 4
    expect_repair(small, "node-lost")
    expect_files(small, files)


def test_fsck_says_what_to_do_before_a_repair_that_may_lose_something(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    populate(volume)
    leaf = dump(volume, "node", "--nodes")[1]
    destroy(volume, leaf["at"])
    assert "that loses nothing" in volume.fsck("-n", check=False).stdout
    with volume.disks[1].hidden():
        alone = run("fsck.platterfs", "-n", "--degraded", volume.disks[0], check=False)
    assert alone.returncode == 4 and "Connect it and check again" in alone.stdout
    destroy(volume, leaf["twin"])
    assert "First copy what you need" in volume.fsck("-n", check=False).stdout
    assert volume.fsck("-y", check=False).returncode == 1


def test_files_that_lose_their_names_are_in_lost_and_found(small):
    files = populate(small)
    destroy_node(small, dump(small, "node", "--nodes")[1])
    expect_repair(small, "unreachable")
    assert (small / "lost+found").stat().st_mode & 0o777 == 0o700
    found = {path.read_bytes().rstrip(b"\0") for path in small.root.rglob("*") if path.is_file()}
    assert found == {data.rstrip(b"\0") for data in files.values()}


@pytest.mark.parametrize(("answer", "code"), [(b"y\n", 1), (b"\n", 4)])
def test_on_a_terminal_it_asks(small, answer, code):
    small.unmount()
    destroy(small, "0:1")
    result = run_on_terminal("fsck.platterfs", small.disk, typed=answer, streams=["stdout"])
    assert result.returncode == code and "Repair now?" in result.stdout
    assert small.fsck("-y", check=False).returncode == (code == 4)


def test_fsck_takes_all_members_in_any_order_and_heals_from_the_twin(workshop):
    volume = workshop.volume(size=SMALL, disks=3)
    files = populate(volume)
    for index, node in enumerate(dump(volume, "node", "--nodes")):
        destroy(volume, node["twin" if index % 2 else "at"])
    with volume.disks[2].hidden():
        result = run("fsck.platterfs", "-y", *volume.disks[:2], check=False)
    assert result.returncode == 8 and "device 2" in result.stderr
    assert run("fsck.platterfs", "-n", *reversed(volume.disks), check=False).returncode == 4
    expect_repair(volume, "node-copy")
    expect_files(volume, files)


def test_the_manual_lists_every_problem():
    names = re.findall(r'X\(\w+, "([\w-]+)"', (SOURCE / "src/check/problems.h").read_text())
    listed = re.findall(r"^\*([a-z][\w-]+)\*$", (SOURCE / "man/fsck.platterfs.8.scd").read_text(), re.MULTILINE)
    assert names and sorted(listed) == sorted(names)


def test_dump_shows_items_and_the_log(workshop):
    volume = workshop.volume(size=SMALL, mkfs=["-L", "shelf"])
    write_synced(volume / "odd\n\udcff", b"x" * 1000)
    inode = (volume / "odd\n\udcff").stat().st_ino
    assert run("platterfs", "dump", volume.disk, check=False).returncode == 1
    volume.kill()
    assert [label["name"] for label in dump(volume, "label")] == ["shelf", "shelf"]
    assert int(dump(volume, "log")[0]["frames"]) > 0
    assert [entry["name"] for entry in dump(volume, "entry", "--items")] == ["odd\\x0a\\xff"]
    assert [record["size"] for record in dump(volume, "inode", "--inode", inode)] == ["1000"]
    assert any(change["id"] == str(inode) for change in dump(volume, "put", "--log"))
    assert run("platterfs", "dump", "--inode", "x", volume.disk, check=False).returncode == 2


def test_scrub_names_the_damaged_file_and_the_rest_stays_readable(any_volume):
    volume, data, name = any_volume, contents(2, 3 * MIB + 5), "folder/bad\n"
    (volume / "folder").mkdir()
    for path in (name, "good"):
        (volume / path).write_bytes(data)
    inode = (volume / name).stat().st_ino
    volume.remount()
    assert "no damage" in run("platterfs", "scrub", volume.root).stdout
    volume.unmount()
    destroy(volume, address_in_file(volume, inode, MIB), 2)
    volume.mount("ro")

    text = run("platterfs", "scrub", volume.root, check=False)
    assert text.returncode == 3 and "/folder/bad\\x0a" in text.stdout and f"8192 bytes at offset {MIB}" in text.stdout
    report = run_json("platterfs", "scrub", "--json", volume / "good", check=False)
    ranges = [{"offset": MIB, "length": 2 * BLOCK, "device": 0, "cause": "checksum"}]
    assert report["files"] == [{"inode": inode, "path": f"/{name}", "ranges": ranges}]
    assert report["complete"] and report["data_bytes"] == 2 * (3 * MIB + BLOCK)
    with open(volume / name, "rb", buffering=0) as file:
        assert os.pread(file.fileno(), MIB, 0) == data[:MIB]
        assert os.pread(file.fileno(), MIB, 2 * MIB) == data[2 * MIB : 3 * MIB]
        with pytest.raises(OSError) as failure:
            os.pread(file.fileno(), BLOCK, MIB)
        assert failure.value.errno == errno.EIO


def test_a_mismatch_is_logged_with_the_file_and_offset(small):
    (small / "folder").mkdir()
    (small / "folder/file").write_bytes(contents(5, MIB))
    inode = (small / "folder/file").stat().st_ino
    small.unmount()
    destroy(small, address_in_file(small, inode, 5 * BLOCK))
    with small.in_foreground() as daemon, pytest.raises(OSError, match="Input/output"):
        (small / "folder/file").read_bytes()
    assert re.search(rf"/folder/file .* at offset {5 * BLOCK}, {BLOCK} bytes", daemon.log)


def test_scrub_heals_metadata_from_the_twin(workshop):
    volume = workshop.volume(size=SMALL, disks=2)
    populate(volume)
    nodes = dump(volume, "node", "--nodes")
    destroy(volume, nodes[-1]["twin"])
    volume.mount("ro")
    assert run("platterfs", "scrub", volume.root, check=False).returncode == 3
    volume.remount("rw")
    report = run_json("platterfs", "scrub", "--json", volume.root)
    assert [(found["what"], found["device"], found["healed"]) for found in report["metadata"]] == [("node", 1, True)]
    assert run_json("platterfs", "scrub", "--json", volume.root)["metadata"] == []


def test_scrub_raises_no_false_alarm_beside_a_writer(volume):
    write_synced(volume / "file", contents(3, 16 * MIB))
    stop = threading.Event()

    def overwrite():
        dice = random.Random(4)
        with open(volume / "file", "r+b", buffering=0) as file:
            while not stop.is_set():
                os.pwrite(file.fileno(), dice.randbytes(64 * KIB), dice.randrange(15 * MIB))
                os.fsync(file.fileno())

    writer = threading.Thread(target=overwrite)
    writer.start()
    try:
        reports = [json.loads(run("platterfs", "scrub", "--json", volume.root).stdout) for _ in range(2)]
    finally:
        stop.set()
        writer.join()
    assert all(report["data_bytes"] >= 16 * MIB and not report["files"] for report in reports)


def test_scrub_is_for_the_administrator_of_a_platterfs_mount(small, scratch):
    for path, user, cause in [(small.root, True, "only root"), (scratch, False, "platterfs")]:
        result = run("platterfs", "scrub", path, user=user, check=False)
        assert result.returncode == 1 and cause in result.stderr and not result.stdout
