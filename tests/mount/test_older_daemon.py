"""The command with a daemon of another release: it works, or says why not."""

import pytest

from harness import MIB, run, run_json, write_synced

# Replaces $OLD by $NEW, which is as long, in each reply of the daemon.
REWRITER = r"""
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int ioctl(int file, unsigned long command, char *message)
{
    int result = syscall(SYS_ioctl, file, command, message);
    const char *old = getenv("OLD");
    if (result == 0 && (command & 0xffff) == 0xf702)
        for (char *at; (at = memmem(message + 8, *(unsigned *)message, old, strlen(old)));)
            memcpy(at, getenv("NEW"), strlen(old));
    return result;
}
"""


@pytest.fixture
def rewritten(scratch):
    library = scratch / "rewriter.so"
    run("cc", "-shared", "-fPIC", "-o", library, "-xc", "-", input=REWRITER)
    return lambda old, new, *words: run(
        "platterfs", *words, check=False, env={"LD_PRELOAD": library, "OLD": old, "NEW": new}
    )


def test_an_absent_or_mistyped_field_is_an_error_and_never_a_zero(volume, rewritten):
    write_synced(volume / "file", bytes(MIB))
    for command, field in [
        ("status", "checksum_errors"),
        ("status", "damaged_files"),
        ("status", "stopped"),
        ("status", "last_scrub"),
        ("protect", "missing_bytes"),
        ("frag", "fragments"),
        ("stat", "busy_ns"),
        ("learned", "moves"),
        ("label", "label"),
    ]:
        result = rewritten(f'"{field}":', f'"{field.upper()}":', command, volume.root)
        assert result.returncode == 1 and f'"{field}"' in result.stderr and "mount it again" in result.stderr, field
    result = rewritten('"stopped":false', '"stopped":"yes"', "status", volume.root)
    assert result.returncode == 1 and '"stopped"' in result.stderr and "healthy" not in result.stdout


def test_no_disk_is_changed_through_a_daemon_of_another_release(workshop, rewritten):
    volume = workshop.volume(size=256 * MIB, disks=2)
    result = rewritten('"protocol"', '"PROTOCOL"', "device", "remove", volume.root, 1)
    assert result.returncode == 1 and "another release" in result.stderr
    assert rewritten('"protocol"', '"PROTOCOL"', "device", "list", volume.root).stdout.count("active") == 2


def test_status_shows_the_version_of_the_daemon(volume, rewritten):
    version = run_json("platterfs", "status", "--json", volume.root)["version"]
    other = "9" * len(version)
    assert f"Daemon: version {other}" in rewritten(f'"{version}"', f'"{other}"', "status", volume.root).stdout
