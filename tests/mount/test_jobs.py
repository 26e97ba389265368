"""Jobs through the programs: they outlive their command, and can be listed, joined and cancelled."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager

import pytest
from test_pools import column, devices_of, expect_files, populate, refused

from harness import MIB, USER, as_user, run, run_json, wait_until, write_synced


def jobs(volume):
    return run_json("platterfs", "status", "--json", volume.root, check=False)["jobs"]


def start(volume, *words, user=False):
    """Returns the command once its job is listed."""
    words = [*(as_user() if user else []), "env", "--default-signal", "platterfs", *map(str, words)]
    command = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    wait_until(lambda: jobs(volume), "the job to start")
    return command


def finish(command):
    output = command.communicate(timeout=60)
    return command.returncode, *output


def wait_until_watching(command):
    """It catches SIGINT just before it asks for its job, and from then on it sleeps only in the daemon's requests."""

    def switches():
        with open(f"/proc/{command.pid}/status") as status:
            fields = dict(line.split(":", 1) for line in status)
        return int(fields["voluntary_ctxt_switches"]) if int(fields["SigCgt"], 16) >> signal.SIGINT - 1 & 1 else 0

    wait_until(switches, "the command to catch signals")
    before = switches()
    wait_until(lambda: switches() > before + 3, "the command to join the job")


@contextmanager
def slow(volume):
    """Jobs are idle work, so they crawl beside a reader."""
    for disk in volume.disks:
        disk.tell("timing on")
    # A shell with a trap lets its cat finish, which would otherwise keep the volume busy.
    script = 'trap exit TERM; while cat "$1" >/dev/null; do :; done'
    readers = [subprocess.Popen(["sh", "-c", script, "-", volume / f"file{number}"]) for number in range(2)]
    try:
        yield
    finally:
        for reader in readers:
            reader.terminate()
        for disk in volume.disks:
            disk.tell("timing off")
        for reader in readers:
            reader.wait()


@pytest.fixture
def loaded(workshop):
    volume = workshop.volume("emulated", 512 * MIB, disks=2, options="cache=4M")
    return volume, populate(volume, 8, 32 * MIB)


def test_a_removal_outlives_its_command_and_the_same_command_joins_it(loaded):
    volume, files = loaded
    with slow(volume):
        for logout in signal.SIGHUP, signal.SIGTERM, signal.SIGKILL:
            command = start(volume, "device", "remove", volume.root, 1)
            wait_until_watching(command)
            command.send_signal(logout)
            assert finish(command)[0] == -logout
        (job,) = jobs(volume)
        assert (job["job"], job["kind"], job["device"], job["user"]) == (1, "remove", 1, None)
        assert "Job 1: remove device 1" in run("platterfs", "status", volume.root, check=False).stdout
        assert "only root" in refused("cancel", volume.root, 1, user=True)
        (volume / "new").mkdir()
        write_synced(volume / "new/file", bytes(MIB))
        assert devices_of(volume / "new/file") == {0} and column(volume, "state")[1] == "removing"
    wait_until(lambda: not jobs(volume), "the removal to end")
    volume.disks.pop()
    volume.remount()
    expect_files(volume, files)


def test_ctrl_c_cancel_and_a_remount_stop_a_removal_and_none_looks_like_success(loaded):
    volume, files = loaded
    with slow(volume):
        for stop, status in [
            (lambda command: command.send_signal(signal.SIGINT), 130),
            (lambda _: run("platterfs", "cancel", volume.root, jobs(volume)[0]["job"]), 1),
            (lambda _: run("mount.platterfs", volume.disk, volume.root, "-o", "remount,ro"), 1),
        ]:
            command = start(volume, "device", "remove", volume.root, 1)
            stop(command)
            assert finish(command)[0] == status
            assert not jobs(volume) and column(volume, "state") == ["active", "active"]
    assert "no job 1" in refused("cancel", volume.root, 1)
    refused("cancel", volume.root, "one", status=2)
    volume.remount()  # The read-only remount only suspended the removal.
    wait_until(lambda: column(volume, "state") == ["active"] and not jobs(volume), "the removal to go on and end")
    volume.disks.pop()
    volume.remount()
    expect_files(volume, files)


def test_a_scrub_goes_on_without_its_command_and_all_who_join_it_get_its_findings(loaded):
    volume, _ = loaded
    volume.remount("cache=4M,checksums=off")
    write_synced(volume / "unverified", bytes(MIB))
    with slow(volume):
        first = start(volume, "scrub", volume.root)
        first.kill()
        finish(first)
        others = [start(volume, "scrub", "--json", volume.root) for _ in range(2)]
        for command in others:
            wait_until_watching(command)
        assert [job["job"] for job in jobs(volume)] == [1]
    for status, output, _ in map(finish, others):
        report = json.loads(output)
        assert status == 0 and report["complete"] and report["data_bytes"] == 257 * MIB
        assert [file["path"] for file in report["unverified"]] == ["/unverified"]


def test_a_user_may_cancel_their_own_job(loaded):
    volume, files = loaded
    names = [volume / f"file{number}" for number in range(2, 8)]
    for name in names:
        os.chown(name, USER.pw_uid, USER.pw_gid)
    with slow(volume):
        command = start(volume, "stripe", "--unit", "1M", *names, user=True)
        (job,) = jobs(volume)
        assert (job["kind"], job["user"], job["total"]) == ("defrag", USER.pw_uid, 192 * MIB)
        run("platterfs", "cancel", volume.root, job["job"], user=True)
        assert finish(command)[0] == 1
    expect_files(volume, files)


def test_a_scrub_reports_even_if_its_time_runs_out_while_it_replaces_another(loaded):
    volume, _ = loaded
    with slow(volume):
        first = start(volume, "scrub", volume.root)
        report = run_json("platterfs", "scrub", "--json", "--restart", "--time-limit=0.000001", volume.root)
    assert not report["complete"] and report["metadata_bytes"]
    assert finish(first)[0] == 1


def test_compaction_leaves_out_a_device_that_is_removed_meanwhile(workshop):
    volume = workshop.volume("emulated", 512 * MIB, disks=3)
    run("platterfs", "layout", volume.root, "device=0")
    for number in range(12):
        write_synced(volume / f"file{number}", bytes(16 * MIB))
    for number in range(0, 12, 2):
        (volume / f"file{number}").unlink()
    volume.disks[0].tell("timing on")
    command = start(volume, "defrag", "--compact", "--json", volume.root)
    command.send_signal(signal.SIGSTOP)
    try:
        volume.disks[0].tell("timing off")
        run("platterfs", "device", "remove", volume.root, 2)
    finally:
        command.send_signal(signal.SIGCONT)
    code, report, complaints = finish(command)
    assert (code, complaints) == (0, "")
    assert [device["after"]["device"] for device in json.loads(report)["devices"]] == [0, 1]
    volume.disks.pop()
