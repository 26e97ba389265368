"""fsck's memory and scratch files, as its command line and environment set them."""

import os

import pytest

from harness import run


def test_fsck_spills_to_tmpdir_and_leaves_nothing_there(volume, scratch):
    (volume / "file").touch()
    for number in range(10000):
        os.link(volume / "file", volume / str(number))
    volume.unmount()
    command = ["fsck.platterfs", "-n", volume.disk]
    missing, folder = {"TMPDIR": scratch / "missing"}, scratch / "spill"
    folder.mkdir()
    roomy = run(*command, env=missing)
    assert run(*command, "--memory=1M", env={"TMPDIR": folder}).stdout == roomy.stdout
    assert not os.listdir(folder)
    refused = run(*command, "--memory=1M", env=missing, check=False)
    assert refused.returncode == 8
    assert f"{scratch}/missing (No such file or directory), so nothing was changed; set TMPDIR" in refused.stderr


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [("--memory", "a value must follow"), ("--memory=0", "at least 1M"), ("--memory=much", "much")],
)
def test_a_wrong_amount_of_memory_is_refused(flag, complaint):
    refused = run("fsck.platterfs", "device", flag, check=False)
    assert refused.returncode == 16
    assert complaint in refused.stderr
