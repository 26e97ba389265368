"""Every program takes what people type in the same way."""

import os

import pytest

from harness import run, run_json


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("platterfs defarg .", "did you mean 'defrag'?"),
        ("platterfs defrag --dryrun .", "did you mean '--dry-run'?"),
        ("platterfs defrag --json=1 .", "'--json' takes no value"),
        ("platterfs defrag -t 1h30 .", "'1h30' is not a time"),
        ("platterfs device blance .", "did you mean 'balance'?"),
        ("mkfs.platterfs --lable=x image", "did you mean '--label'?"),
        ("mkfs.platterfs --force -x image", "unknown option '-x'"),
        ("mkfs.platterfs image -L", "a value must follow '-L'"),
        ("fsck.platterfs --pren image", "did you mean '--preen'?"),
        ("mount.platterfs --slopy image .", "did you mean '--sloppy'?"),
        ("mount.platterfs -o checksum=off image .", "did you mean 'checksums'?"),
        ("platterfs-bench simulat trace", "did you mean 'simulate'?"),
        ("platterfs-bench simulate --drvie x trace", "did you mean '--drive'?"),
    ],
)
def test_a_slip_gets_one_line_that_helps(line, cause, scratch):
    result = run(*line.split(), check=False, cwd=scratch)
    (message,) = result.stderr.splitlines()
    assert result.returncode and cause in message


def test_a_layout_and_an_option_read_a_value_alike(volume):
    for typed, meant in [("937K", "940K"), ("1MB", "980K"), ("off", "0"), ("AUTO", "auto")]:
        run("platterfs", "layout", volume.root, f"readahead={typed}")
        assert os.getxattr(volume.root, "user.platterfs.readahead") == meant.encode()
        tuned = run_json("platterfs", "tune", "--json", volume.root, f"readahead={typed}")
        assert tuned["options"]["readahead"] == meant
    for command in ("layout", "tune"):
        assert "'1,5M' is ambiguous" in run("platterfs", command, volume.root, "readahead=1,5M", check=False).stderr
        assert "mean 'readahead'" in run("platterfs", command, volume.root, "read_ahead=1M", check=False).stderr
    run("platterfs", "defrag", "-t", "1h30m", volume.root)
    assert "already spans the whole device" in run("platterfs", "grow", volume.root).stdout


@pytest.mark.parametrize("title", ["", "Exported 2024-01-05 10:00\nTime,Host,Disk,Type,Offset,Size,Response\n"])
def test_a_first_line_that_looks_like_a_request_is_read_or_refused(scratch, title):
    def simulate(first):
        (scratch / "trace").write_text(f"{title}{first}\n56356970000001,host,0,Read,8192,4096,1\n")
        return ["platterfs-bench", "simulate", "--json", scratch / "trace"]

    assert run_json(*simulate("56356970000000.0,host,0.0,Read,0.0,4096.0,1.0"))["traces"][0]["requests"] == 2
    for first in ("5.6e13,host,0.00,Read,0.00,4096.00,1.00", "10:00:01,host,d0,Read,4K,4K,1ms"):
        assert "plain digits" in run(*simulate(first), check=False).stderr
