"""platterfs prefetch on real mounts: what it reads, for whom, and the lists that it takes."""

import fcntl
import json
import os
import random
import struct
import subprocess

from harness import KIB, MIB, run, run_json, wait_until


def data_counters(volume):
    return run_json("platterfs", "stat", "--json", volume.root)["data"]


def make_files(volume, count, size):
    (volume / "tree").mkdir()
    paths = [volume / f"tree/{number}" for number in range(count)]
    for path in paths:
        path.write_bytes(path.name.encode().ljust(size, b"."))
    volume.remount()
    return paths


def test_a_tree_and_ranges_are_in_the_cache_afterwards(workshop):
    volume = workshop.volume(options="cache=32M,noatime")
    (volume / "table").write_bytes(bytes(16 * MIB))
    paths = make_files(volume, 50, 20 * KIB)
    offsets = [page * 64 * KIB for page in random.Random(1).sample(range(1, 256), 40)]
    ranges = "".join(f"table {offset} 8K\n" for offset in offsets)
    assert "Prefetched 1.3 MiB" in run("platterfs", "prefetch", "tree", "-", input=ranges, cwd=volume.root).stdout
    assert data_counters(volume)["readahead_fetched"] == 50 * 5 + 40 * 2
    assert all(path.read_bytes().rstrip(b".") == path.name.encode() for path in paths)
    with open(volume / "table", "rb") as table:
        assert all(os.pread(table.fileno(), 8 * KIB, offset) == bytes(8 * KIB) for offset in offsets)
    assert data_counters(volume)["cache_misses"] == 0


def test_a_long_list_keeps_ahead_of_its_reader_and_stops_without_one(workshop):
    volume = workshop.volume(options="cache=4M,noatime")
    paths = make_files(volume, 300, 64 * KIB)
    random.Random(2).shuffle(paths)
    listing = workshop.new_path("list")
    listing.write_text("".join(f"{path}\n" for path in paths))
    alone = run("platterfs", "prefetch", "--timeout=0", input=listing.read_text())
    assert "does not fit" in alone.stdout
    assert 2 * MIB < data_counters(volume)["readahead_fetched"] * 4 * KIB < 3 * MIB

    volume.remount()
    with listing.open() as given, subprocess.Popen(["platterfs", "prefetch"], stdin=given) as command:
        try:
            wait_until(lambda: data_counters(volume)["readahead_fetched"] > 600, "the first window")
            assert all(path.read_bytes().rstrip(b".") == path.name.encode() for path in paths)
            assert command.wait(60) == 0
        finally:
            command.kill()
    # On a busy machine the command may fall behind now and then.
    assert data_counters(volume)["cache_misses"] < 300 * 16 / 2


def request(descriptor, **arguments):
    message = bytearray(8 + 16000)
    text = json.dumps(arguments).encode()
    message[: 8 + len(text)] = struct.pack("II", len(text), 0) + text
    fcntl.ioctl(descriptor, 1 << 30 | len(message) << 16 | 0xF701, message)
    fcntl.ioctl(descriptor, 2 << 30 | len(message) << 16 | 0xF702, message)
    return json.loads(message[8 : 8 + struct.unpack_from("I", message)[0]])


def test_only_what_may_be_read_is_prefetched(volume):
    for name, mode in [("open", 0o644), ("secret", 0o622)]:
        (volume / name).write_bytes(bytes(40 * KIB))
        (volume / name).chmod(mode)
    volume.remount()
    result = run("platterfs", "prefetch", volume.root, user=True, check=False)
    assert (result.returncode, result.stderr) == (1, f"platterfs: {volume / 'secret'}: Permission denied\n")
    assert data_counters(volume)["readahead_fetched"] == 10
    with open(volume / "open", "rb") as readable, open(volume / "secret", "ab") as writable:
        job = request(readable, request="prefetch_start")["job"]
        assert "open for reading" in request(writable, request="prefetch_add", job=job, ranges=[0, 1])["error"]
        assert request(readable, request="prefetch_add", job=job, ranges=[0, 1]) == {"taken": 1}


def test_lists_as_people_write_them(scratch):
    for name in ("a", "b c", "take 1 2", "x,y"):
        (scratch / name).write_bytes(bytes(64 * KIB))
    ranges = "a\t4096\t8192\nb c\t0\t1000\n"
    for text, understood in [
        ("a 4096 8192\nb c 0 1000", ranges),
        ("\ufeffFile;Offset;Length\r\n\r\na;4k;8 KiB;\r\n;;\r\nb c;0;1kB\r\n", ranges),
        ('My ranges\n\n# a comment\n"a","4096","8192"\r"b c", 0, 1000\r', ranges),
        (",length,path,label,offset\n0,8192.0,a,cat,4096.0\n1,1e+03,b c,,0\n", ranges),
        ("file\tstart\tend\na\t4K\t12K\nb c\t0\t1000\n", ranges),
        ('file,label\n"x,y",3\n', "x,y\t0\t65536\n"),
        ("a  4 KiB  8K \n'b c'\t0\t1000\n", ranges),
        ("take 1 2\nx,y\nx,y,60K,1M\n.\n", "take 1 2\t0\t65536\nx,y\t0\t65536\nx,y\t61440\t4096\n"),
    ]:
        assert run("platterfs", "prefetch", "-n", input=text, cwd=scratch).stdout == understood
    assert run("platterfs", "prefetch", "-n0", input="x,y\0", cwd=scratch).stdout == "x,y\t0\t65536\n"
    for text, cause in [
        ("a 4096\n", "needs an offset and a length (line 1"),
        ("a\na;1,5K;1\n", "is ambiguous"),
        ("a -1 4096\n", "is not a size"),
        ("path start end\na 1 2\n", "must be path, offset and length"),
        ("path,offset,length\na,1,024,1\n", "more fields than headings"),
        ("path;offset;length\na;4.000;1\n", "not a whole number"),
        ("a\0", "give -0"),
        ("missing\n", "No such file"),
        ("a\nmissing 0 1\n", "No such file or directory (line 2"),
        (".\n", "only directories"),
    ]:
        result = run("platterfs", "prefetch", "-n", input=text, cwd=scratch, check=False)
        assert result.returncode == 1
        assert cause in result.stderr
