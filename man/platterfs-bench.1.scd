platterfs-bench(1)

# NAME

platterfs-bench - measure platterfs and other filesystems on a hard disk

# SYNOPSIS

*platterfs-bench* _EXPERIMENT_ [_OPTION_...] _DIR_

*platterfs-bench simulate* [_OPTION_...] _TRACE_...

*platterfs-bench cold* _DIR_

*platterfs-bench compare* [_OPTION_...]

*platterfs-bench all* [_OPTION_...] [_PART_...]

# DESCRIPTION

An experiment that takes _DIR_ works in a new folder there, checks every byte
that it reads, and removes the folder at the end, also after Ctrl-C. It needs
about 1 GiB of space at the default sizes. It runs on any filesystem, leaving
out what needs a feature of platterfs.

On platterfs it must be run by root or by whoever mounted the volume, with
*platterfs*(1) on PATH. It empties the daemon's cache, and some experiments
change the mount's options until they end, so other users of the mount will
notice it. Rates are in MB of 1,000,000 bytes.

*apriori* and *root* need Python 3 with its venv module. On first use they
install TenSEAL and uproot from PyPI into _~/.cache/platterfs_.

# COMMANDS

*fhe*
	Writes large files and reads one request of each in turn, from a cold
	cache. On platterfs it does so for contiguous and for striped files, and
	reports the daemon's peak resident memory since it was mounted. With
	*--output* it also draws the head's position over time in each layout, as
	_fhe-head.svg_. For that it asks the daemon every 5 ms, or less often in a
	long run, where the last command ended; shorter visits may not show.

*alternate*
	Study 1. Alternating reads over request sizes, layouts and readahead, with
	seeks; then with more files, and one of them alone.

*distance*
	Study 1. Alternating reads of two files, whose distance grows fourfold from
	their size to half of *--spread*.

*apriori*
	Study 1. Mines encrypted shopping baskets for frequent items, pairs and
	triples, three times, and reports I/O wait and computation apart. If the
	volume learns, it rests between the runs until the disk is quiet for 12 seconds.

*online*
	Study 2. The wait of short requests and the rate of a batch job, over loads,
	schedulers and slice sizes.

*transactions*
	Study 2. The same for 1, 2, 5 and 10 concurrent transactions, and for writes
	over slice sizes.

*simulate*
	Study 3. The total service time of each _TRACE_ under the cache policies LRU
	and ATCA, over cache sizes. It uses no disk.

*eviction*
	Study 3. Small records among large objects under both policies, over cache
	sizes. It runs only on platterfs.

*power*
	Study 4. Request size, competing threads, queued reads, appended files and
	a slow player, with the estimated energy of disk and processor. On platterfs
	also a slow logger, for three minutes, with and without *spindown=5*: that
	stops and starts the disks a few times.

*readers*
	Study 5. One to ten concurrent readers, of whole files and of one part in four.

*root*
	Study 5. The spread of the times to read a few branches of a ROOT file, alone
	and beside three readers of whole files.

*mix*
	Streams, concurrent readers, appended files, short requests beside batch
	jobs, fsyncs and small files.

*everyday*
	A copy, an overwrite, a torrent, a database's commits and checkpoint, a file
	read in shuffled chunks, backwards and by columns, photos and their heads, and
	source trees read in step and by name.

*prefetch*
	Scattered files and random pages, read one by one and beside *platterfs
	prefetch*; and pages after *posix_fadvise*(2), with short reads beside them.

*scale*
	Memory, processor time, mounting and recovery with a tenth of the files, and
	with all. Memory needs root, and empties the whole kernel's cache of names
	and inodes. Mounting and recovery need *--mount-command*.

*cold*
	Syncs the platterfs volume that holds _DIR_ and empties its daemon's cache,
	for the sake of another benchmark. The kernel's cache stays. On other
	filesystems it does nothing.

*compare*
	Runs *fhe* and *mix* on platterfs, on ext4 with 128 KiB and 8 MiB of
	readahead, on XFS with 8 MiB, and on btrfs. It formats and mounts an emulated
	disk, or the partition given with *--device*, and needs root and Python 3.

*all*
	Likewise runs the comparison and every experiment, or each _PART_ that is
	named. The parts are the commands from *fhe* to *scale*; *budget*, which
	is the comparison on the emulated drive of that name; and *limits*, which
	measures room, growth and waits on sparse volumes of up to 160 TB in
	_/dev/shm_, and ignores *--device*.

	Four more parts run on an emulated disk only, and install DuckDB, PyArrow, h5py
	and LMDB from PyPI. *heads* draws the head's path on XFS and on platterfs.
	*headline* takes three runs of 20 seconds of the main loads, on three drives.
	*real* runs real programs, and files far larger than the cache, beside XFS.
	*undo* measures what *keep* costs.

# OPTIONS

*-h*, *--help*, *--version*
	Show the commands, or after a command its options; show the version.

*--json*
	Print one JSON object instead of tables. It has a list of rows for each
	table. A figure that could not be measured is null.

*--output* _FOLDER_
	Also save each table as _NAME_.json, _NAME_.txt and the chart _NAME_.svg.
	Charts need *gnuplot*(1). For *compare* and *all* the default is _results_.

*--row* _NAME_
	For *real* and *headline*: only this load. Repeat it for more.

*--label* _NAME_
	Name this run. Saved rows with other labels stay in their tables, so that
	several runs make one comparison.

## For experiments on a directory

*--factor* _NUMBER_
	Multiply the default sizes and durations, by 0.001 to 1000. Use 10 or more on
	a real disk, whose own cache is not emptied.

*--files* _N_
	For *fhe*, from 1 to 1000 (default: 2). For *scale*, from 10 (default: 1000000).

*--size* _SIZE_
	For *fhe*: of each file. By default they share 768M, and have at least 12M each.

*--request* _SIZE_
	For *fhe*: of each read, and the stripe unit. At most 1G (default: 937K).

*--apriori*
	For *fhe*: read every two neighbouring files in turn, and then every three,
	as Apriori counts overlapping itemsets. Each set starts from a cold cache,
	and the row gives their sum. The striped layout is one group of all files.
	It needs 3 files or more (default: 8).

*--spread* _SIZE_
	Reserve this much space for each set of files, so that small files lie as
	far apart as huge ones would.

*--control* _FILE_
	The control file of an emulated disk under _DIR_, whose timing is then
	switched off during set-up. Give it once for each disk.

*--mount-command* _COMMAND_
	A shell command that mounts _DIR_ again. With it, *mix* and *scale* unmount
	_DIR_ to empty the caches of metadata, and *scale* kills the daemon to time
	recovery. Nobody else should be using the mount.

*--keep*
	For *scale*: leave the files in place.

## For simulate

*--depth* _N_
	How many commands the host keeps queued, from 1 (the default) to 256.

*--cache* _SIZE_
	A cache size to try; up to 16 may be given. By default sizes double from 4M
	until the trace fits, up to 1G.

*--drive* _NAME_
	*desktop* (2 TB, the default), *laptop* (500 GB), *nearline* (16 TB), *budget*
	(2 TB, with slow seeks and flushes), *datacenter* (8 TB, which answers a flush
	from a journal) or *uncached* (*desktop* with no write cache).

*--disk* _N_
	Which disk to take from a trace that covers several.

## For compare and all

These two take *--factor*, *--output* and *--drive* as well.

*--device* _PARTITION_
	Erase this partition and use it instead of an emulated disk. It asks first,
	and refuses one that is in use. Further partitions make the pool for *readers*
	and *root*.

*--yes*
	Do not ask.

*--trace* _TRACE_
	A trace for *simulate*; it may be repeated. *all* also records four of its own.

*--publish* _FOLDER_
	Also replace the charts and tables in _FOLDER_/charts, and what stands between
	their markers in _FOLDER_/README.md. *simulate* is published only with *--trace*.

# TRACES

A trace has one request a line, of at most 1 GiB, in one of two formats:

```
FIRST-SECTOR SECTORS 0 NUMBER
TIME,HOST,DISK,Read|Write,OFFSET,BYTES,LATENCY
```

The first is that of Megiddo and Modha's traces: reads of 512-byte sectors, with
no times. The second is MSR Cambridge CSV, with times in units of 100 ns;
*mount.platterfs -o trace=*_FILE_ records it. Commas, semicolons, tabs or spaces
separate the fields. Empty lines, comments (# and a space) and up to five lines of
heading are skipped. Any other line that is not a request is an error, which
gives its number. A name that ends in .zst or .gz is read through *zstd*(1) or
*gzip*(1), and - is standard input.

# EXIT STATUS

0 on success, 1 on failure, wrong data or interruption, and 2 for a wrong command line.

# EXAMPLES

The main job at full size, then a comparison of two mounts with its chart:

```
platterfs-bench fhe --size 80GB /data
platterfs-bench readers --output results --label platterfs /data
platterfs-bench readers --output results --label ext4 /home
```

# SEE ALSO

*platterfs*(1), *platterfs*(5), *fio*(1). The fio jobs are in /usr/share/platterfs/fio.
Methods and current figures are in bench/README.md of the source.
