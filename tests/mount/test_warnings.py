"""What status warns of, and the drives beneath a volume. smartctl, sysfs and ATA commands are mocks."""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest
from test_posix import stalled
from test_sleep import asleep
from test_status import report, status

from harness import MIB, run, wait_until, write_synced

SMALL = 128 * MIB

# Moves the clock on by $DAYS. Logs each ATA command with its device to $ATA_LOG, and counts it as a read in $ATA_STAT,
# as Linux 5.15 does. The drive spins until it is told to stop.
SHIM = r"""
#include <scsi/sg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>
time_t time(time_t *unused)
{
    struct timeval now;
    gettimeofday(&now, NULL);
    return now.tv_sec + 86400 * atoi(getenv("DAYS") ?: "0");
}
int ioctl(int file, unsigned long command, sg_io_hdr_t *header)
{
    static int reads, stopped;
    struct stat device;
    if (command != SG_IO || fstat(file, &device))
        return syscall(SYS_ioctl, file, command, header);
    FILE *log = fopen(getenv("ATA_LOG"), "a"), *counters = fopen(getenv("ATA_STAT"), "w");
    fprintf(log, "%x %lu\n", header->cmdp[14], device.st_rdev), fclose(log);
    fprintf(counters, "%d 0 0 0 0\n", ++reads), fclose(counters);
    stopped |= header->cmdp[14] == 0xe0;
    header->sbp[0] = 0x72, header->sbp[8] = 9, header->sbp[13] = stopped ? 0 : 0xff;
    header->info = SG_INFO_CHECK;
    return 0;
}
"""


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "shim.so"
    run("cc", "-shared", "-fPIC", "-w", "-o", library, "-xc", "-", input=SHIM)
    return library


def test_fullness_and_an_overdue_scrub_are_warnings_that_leave_the_exit_status_alone(workshop, shim):
    volume = workshop.volume(size=SMALL)

    def warnings(days):
        result = status(volume, "--quiet", env={"LD_PRELOAD": shim, "DAYS": days})
        assert result.returncode == 0
        return result.stdout

    assert warnings(40) == "" and "overdue" in warnings(50)
    run("platterfs", "scrub", volume.root)
    assert warnings(40) == "" and "overdue" in warnings(50)
    free = shutil.disk_usage(volume.root).free
    run("fallocate", "-l", free * 90 // 100, volume / "file")
    assert warnings(0) == ""
    run("fallocate", "-l", free * 97 // 100, volume / "file")
    assert "nearly full" in warnings(0) and report(volume)["nearly_full"]
    volume.remount("ro")
    assert warnings(50) == ""


def test_an_idle_disk_that_has_vanished_is_noticed_and_set_aside(workshop):
    volume = workshop.volume("loop", SMALL, disks=3, mkfs=["--copies", "2"])
    write_synced(volume / "file", b"x" * MIB)
    volume.remount()
    assert report(volume)["healthy"]
    volume.disks[2].resize(0)  # as the kernel leaves a disk that was unplugged
    found = report(volume)
    assert not found["healthy"] and [row["vanished"] for row in found["devices"]] == [False, False, True]
    assert "has vanished" in found["warnings"][0]
    wait_until(lambda: report(volume)["devices"][2]["state"] == "failed", "the disk to be set aside")
    assert (volume / "file").read_bytes() == b"x" * MIB
    volume.expect_clean = False


def test_a_slow_command_needs_attention_until_the_counts_are_reset(workshop):
    volume = workshop.volume("emulated", SMALL)
    write_synced(volume / "file", b"x" * MIB)
    volume.remount()
    (volume / "file").stat()
    with ExitStack() as stack, stalled(workshop):
        stack.enter_context(subprocess.Popen(["cksum", volume / "file"], stdout=subprocess.DEVNULL))
        while not report(volume, user=True)["devices"][0]["slow_commands"]:
            time.sleep(0.5)
        assert "is not answering" in status(volume, "--quiet").stdout
    result = status(volume, "--quiet")
    assert result.returncode == 3 and "slow commands (1 " in result.stdout
    assert report(volume, "--reset-errors")["healthy"]


def attribute(number, name, text):
    return {"id": number, "name": name, "raw": {"value": 1 << 40, "string": text}}


def test_smartctl_is_asked_only_about_drives_that_were_just_used(workshop, scratch):
    volume = workshop.volume("loop", SMALL)
    mock, asked, answer = scratch / "smartctl", scratch / "asked", scratch / "answer"
    mock.write_text(f'#!/bin/sh\necho "$@" >>{asked}\ncat {answer}\nexit 64\n')
    mock.chmod(0o755)
    env = {"PATH": f"{scratch}:{os.environ['PATH']}"}

    def smart(output):
        answer.write_text(output if isinstance(output, str) else json.dumps(output))
        write_synced(volume / "file", b"just used")
        found = report(volume, env=env)
        assert found["healthy"]
        names = ("reallocated_sectors", "pending_sectors", "temperature_celsius")
        return [[row[name] for name in names] for row in found["devices"][0]["smart"]], " ".join(found["warnings"])

    assert smart("not JSON") == smart({"smartctl": {"exit_status": 2}}) == ([], "")
    assert smart({"scsi_grown_defect_list": 3, "temperature": {"current": 30}}) == ([[3, None, 30]], "")
    assert "predicts its own failure" in smart({"smart_status": {"passed": False}})[1]
    table = [attribute(5, "Reallocated_Sector_Ct", "8 (0 2)"), attribute(197, "Current_Pending_Sector", "2")]
    figures, warning = smart({"ata_smart_attributes": {"table": table}, "temperature": {"current": 41}})
    assert figures == [[8, 2, 41]] and "2 pending" in warning
    assert "41 C" in status(volume, env=env).stdout
    assert f'drive="{volume.disk}"}} 41' in status(volume, "--prometheus", env=env).stdout
    assert all(
        "--nocheck=standby" in line and line.endswith(str(volume.disk)) for line in asked.read_text().splitlines()
    )

    asked.unlink()
    run("platterfs", "tune", volume.root, "spindown=1")
    wait_until(lambda: all(asleep(volume)), "the disk to sleep")
    assert report(volume, env=env)["devices"][0]["smart"] == [] and not asked.exists()


def fake_sysfs(workshop, files):
    """A namespace whose /sys/dev/block has only these files of these disks. Returns it, and each disk's folder."""
    namespace, sysfs, folders = workshop.namespace(), workshop.new_folder(), {}
    for (disk, name), text in files.items():
        folders[disk] = sysfs / numbers_of(disk)
        (folders[disk] / name).parent.mkdir(parents=True, exist_ok=True)
        (folders[disk] / name).write_text(text)
    namespace.run("mount", "--bind", sysfs, "/sys/dev/block")
    return namespace, folders


def numbers_of(disk):
    device = os.stat(disk).st_rdev
    return f"{os.major(device)}:{os.minor(device)}"


def test_the_drive_beneath_a_mapping_is_named_stopped_and_missed(workshop, scratch, shim):
    volume, drive = workshop.volume("loop", SMALL, mount=False), workshop.disk("loop", SMALL)
    files = {(volume.disk, "size"): "262144", (volume.disk, "slaves/sdb/dev"): numbers_of(drive)}
    namespace, folders = fake_sysfs(workshop, files | {(drive, "serial"): "WD-123", (drive, "stat"): "0 0 0 0 0"})
    log = scratch / "log"
    log.touch()
    env = {"LD_PRELOAD": shim, "ATA_LOG": log, "ATA_STAT": folders[drive] / "stat"}
    # The drive is polled after 5 seconds, and again before it is stopped. The first poll must not pass for work.
    namespace.run("mount.platterfs", volume.disk, volume.root, "-o", "spindown=6", env=env)

    def member():
        return json.loads(namespace.run("platterfs", "status", "--json", volume.root, check=False).stdout)["devices"][0]

    while "e0" not in log.read_text():
        assert len(log.read_text().splitlines()) < 6, "its own questions keep the drive awake"
        time.sleep(0.1)
    assert {line.split()[1] for line in log.read_text().splitlines()} == {str(os.stat(drive).st_rdev)}
    wait_until(lambda: member()["asleep"], "the daemon to know it")
    assert member()["serial"] == "WD-123" and not member()["vanished"]

    shutil.rmtree(folders[volume.disk] / "slaves/sdb")
    (folders[volume.disk] / "slaves/sdb").symlink_to("nowhere")
    assert member()["vanished"] and member()["state"] == "active"  # its reads still work
    namespace.run("umount", volume.root)


def test_a_host_managed_disk_is_refused_by_name(workshop):
    disk = workshop.disk("loop", SMALL)
    namespace, _ = fake_sysfs(workshop, {(disk, "queue/zoned"): "host-managed\n"})
    result = namespace.run("mkfs.platterfs", "-f", disk, check=False)
    assert result.returncode == 1 and f"{disk} is a host-managed shingled" in result.stderr
    assert os.stat(disk.image).st_blocks == 0
