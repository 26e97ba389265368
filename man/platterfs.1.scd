platterfs(1)

# NAME

platterfs - show and steer a platterfs volume

# SYNOPSIS

*platterfs stripe* *--unit* _size_ [*--size* _size_] [*--dry-run* [*--json*]] _file_...++
*platterfs stripe* *--suggest* [*--apply*] [*--json*] _directory_++
*platterfs unstripe* _path_...++
*platterfs layout* [*--recursive*] [*--json*] _path_... [_name_=_value_...]++
*platterfs frag* [*--verbose*] [*--json*] _path_...++
*platterfs frag* *--physical-order* [*-0*] _path_...++
*platterfs map* [*--zoom*] [*--svg* _file_] _path_...++
*platterfs defrag* [*--compact*] [*--dry-run*] [*--time-limit* _time_] [*--json*] _path_...++
*platterfs learned* [*--json*] _mount_++
*platterfs prefetch* [*--timeout* _time_] [*--dry-run*] [*-0*] [_path_...]++
*platterfs stat* [*--json*] [*--watch*] [*--reset*] _mount_++
*platterfs top* [*--json*] [*--watch*] [*--totals*] [*--interval* _time_] _mount_++
*platterfs tune* [*--calibrate*] [*--json*] _mount_ [_key_=_value_...]++
*platterfs status* [*--json*|*--prometheus*|*--quiet*] [*--reset-errors*] _mount_++
*platterfs usage* [*--device* _device_] [*--all*] [*--json*] [_path_]++
*platterfs usage* [*--device* _device_] *--list* [*--one-copy*] [*-0*] [_path_]++
*platterfs protect* [*--list* [*-0*]] _path_++
*platterfs scrub* [*--time-limit* _time_] [*--restart*] [*--json*] _path_++
*platterfs cancel* _mount_ _job_++
*platterfs label* [*--new-uuid*] _mount_ [_name_]++
*platterfs grow* _mount_++
*platterfs device list* [*--json*] _mount_++
*platterfs device add* [*--force*|*--erase*|*--unverified*] [*--ssd*|*--hdd*] _mount_ _device_++
*platterfs device remove* _mount_ _device_++
*platterfs device remove* *--missing* _mount_ [_device_]++
*platterfs device replace* [*--force*|*--erase*] [*--ssd*|*--hdd*] [*--missing*] _mount_ _old_ _new_++
*platterfs device drain*|*activate* _mount_ _device_++
*platterfs device offline* [*--force*] _mount_ _device_++
*platterfs device balance* _mount_++
*platterfs device lost* [*--json*] [*-0*] _path_++
*platterfs dump* [_option_...] _device_...

# DESCRIPTION

All commands but *dump* work on a mounted volume, while it is in use. _mount_ is
any file or directory of it. *-h* or *--help* after a command lists its options,
and *platterfs --version* (*-V*) prints the version.

A _size_ is a number of bytes with an optional unit: 959488, 937K, 1m, 1.5GiB.
K, M, G and T are powers of 1024, and KB, MB, GB and TB are powers of 1000.

Trees are walked without following symbolic links or entering other mounts.
Times for reading are estimates from the drive's figures (see *tune*), for a
cold cache and a disk that has nothing else to do.

The owner of a file may stripe it, set its layout and defragment it. Whoever owns
a file or can read it may see where it lies. Changes to the whole volume are for
root and the user who mounted it. No report shows other users the names of files
that they could not list.

Root means user 0 with CAP_SYS_ADMIN, in the daemon's user and PID namespaces or
a PID namespace below. Root in a container is usually an ordinary user here.
Ordinary users change nothing through a read-only bind mount, or from a PID
namespace that the daemon cannot see. Through a bind mount of a folder they stripe
and defragment only what lies up to 256 levels below that folder.

# JOBS

The daemon does the long work of *defrag*, *stripe*, *unstripe*, *scrub* and *device
remove*, *replace* and *balance* as a job, and the command watches it. If you log out
or the command is killed, the job goes on, and the system log says how it ended.
*status* lists the jobs. Run the same command again to watch its job again; its
*--time-limit*, or the lack of one, then applies.

Ctrl-C and *cancel* stop a job, and so do an unmount and a read-only remount. SIGTERM
stops it too, except for *device*. Nothing is harmed, and the same command goes on
later. A command whose job was stopped by somebody else exits with 1.

*device remove*, *replace* and *balance* go on by themselves after an unmount, a
read-only remount or a crash, as soon as the volume is writable again. The system log
says so, and *status* lists the job under a new number.

Files are moved up to 2048 to a job, so without its command only the current job of a
large tree is finished. An ordinary user runs four jobs of a kind at a time, and
further commands wait.

# STRIPE

Makes the files a stripe group: on the disk, a unit of each follows a unit of the
one before, in the order given. A program that reads them in turn then reads the
disk straight through. A program that reads one of N members alone gets as little
as 1/N of the disk's rate. On a volume of several disks the members go to
different disks first, and take turns only where they share one. Each copy is
striped by itself.

A group has 2 to 4096 files. Missing files are created, with a note. Files that
hold data, or are in another group, are moved as *defrag* moves them; if that is interrupted,
the same command goes on. Members may differ in length, grow, and be deleted.

*-u*, *--unit* _size_
	How much of each file is read at a time, up to 1G. It is rounded up to whole
	blocks of 4K.

*-s*, *--size* _size_
	Preallocate each file to this size, as *fallocate*(1) does. No file is
	shortened.

*-n*, *--dry-run*
	Change nothing. Say how much data would move and about how long that takes on
	idle disks, and how long reading the files in turn, and the first alone, takes
	now and would take then. These are estimates from the drives' figures.

*--suggest*
	List the files below _directory_ that would be read faster in another layout,
	with the time to read all of them in turn, and one alone, before and after.
	The advice is *stripe* for files that are read in turn, *separate* if
	each of them could have a disk, and *contiguous* for a group whose members
	are read one at a time.

	It judges as the volume does by itself (see LEARNING in *platterfs*(5)), so it
	withholds a move that gains little or would slow other recent reads. But one
	run is evidence enough, and it also looks at the groups that users made.

*--apply*
	Carry the suggestions out.

*--json*
	Print *applied* and *suggestions*, each with *advice*, *files*, *stripe_unit*,
	*together_seconds*, *together_seconds_after*, *alone_seconds* and
	*alone_seconds_after*. With *--dry-run* print the last five, and *move_bytes*,
	*move_seconds*, *created* (files) and *fits* (there is room).

# UNSTRIPE

Takes the files, and those below the directories, out of their stripe groups, and
defragments them. So it does with a file whose sections the volume has interleaved.
The volume does not stripe them again by itself. A directory keeps its policy.

# LAYOUT

Shows the policy of each file or directory, or changes it: all the settings given,
or none. A directory passes its policy on to what is created in it. No data moves
until *defrag* runs. Sizes are rounded up to whole blocks of 4K. Settings may stand
before or after the paths; write ./_name_ for a file that is named like one.

*layout*=*contiguous*|*striped*|*together*
	Files that are created together in a striped directory form a stripe group,
	so unchanged programs benefit. On a file, *contiguous* leaves its group.
	With *together* all files of a directory lie on one disk, whatever their size.

*stripe_unit*=*auto*|_size_
	The unit of a directory's groups. *auto* is 1M.

*stripe_width*=*auto*|_number_
	How many new files of a directory form one group, from 2 to 4096. With *auto*
	a group takes two files, and up to 256 until its first has grown beyond 4M and
	four units. So set it for a program that writes more than two files one after
	another.

*preallocation*=*auto*|_size_
	How much room is kept ahead of a growing file, up to 1G. It counts as free,
	and is given back when the file goes quiet or space runs short. It stays after
	a close once the file has been opened again for writing.

*zone*=*outer*|*inner*
	New blocks come from the fast outer tracks, or from the slow inner ones. Those
	are filled from the end, so a large file lies there in pieces of 1G.

*device*=*auto*|_number_|_path_
	The disk for the data. *device list* shows the disks' numbers and paths. *defrag*
	moves existing data there. The extended attribute takes only a number.

*readahead*=*auto*|_size_
	The daemon's readahead window for the file, up to 1G; 0 turns it off. *auto*
	follows the mount's option.

*io_class*=*auto*|*short*|*long*|*idle*
	The queue for the file's requests. *auto* goes by the request and by
	*ionice*(1).

*never_defragment*=*off*|*on*
	*defrag* and *stripe* leave the file where it is, and with it the members of
	its group on that disk.

*copies*=*1*|*2*|*3*
	On how many disks the data lies. Unlike the others it also reaches what is
	below a directory already, in the background; see COPIES in *platterfs*(5).
	Lowering it names the directories below that lose copies too. A number that
	was given to a file or directory stays.

*-r*, *--recursive*
	Also the files and directories below each directory, whatever they were given.
	Where it changes *copies*, the new number follows the directory again.

*--json*
	Print the settings as one object of strings. With several paths or
	*--recursive*, a list of such objects, each with *path*.

Each setting is also the extended attribute *user.platterfs.*_name_, with the
same values; removing it restores the default. These attributes are not listed,
so *cp -a* and *rsync -X* neither copy them nor complain.

	setfattr -n user.platterfs.layout -v striped columns/

# FRAG

Reports, worst first, each file's fragments against the best possible, and the
time to read it now and after repair. It lists the files named and the 20 worst
of a tree. For a directory it adds a histogram of each disk's free space.

A stripe group is judged by reading its members in turn, so interleaving is not
damage. Nor is a gap that stands for a hole. A file needs defragmenting if that
would save 2% of its read time, if its fragments average under 32 MiB, or if it
is on the wrong disk. A group also needs it if the room of deleted or short
members costs over 10%.

A file with several copies has the figures of its worst. A copy also needs
defragmenting if it is split over disks and one could hold it all.

The small files of a tree are scattered if packing them would save a third of the
time to read them in the directories' order. Only files that you may move count,
and none that the volume has packed for a program that reads them.

*-v*, *--verbose*
	List every file, the runs of those named, and the free space.

*--json*
	Print *files*, *total*, *scattered* and *devices*. Sizes are in bytes.

	A file has *path*, *size*, *allocated*, *fragments*, *best_fragments*,
	*read_seconds*, *repaired_read_seconds*, *needs_defrag*, and *group* and
	*stripe_unit*, which are null unless it is striped. With *--verbose* it has
	*runs*, by copy and in file order, each with *copy*, *device*, *logical*,
	*physical* and *length*. The file's own *copy* says which one its figures are
	of, counting from 0. Runs of copy 3 are the spare on an SSD.

	*total* has the sums, *files* and *files_needing_defrag*. A device has
	*device*, *name*, *size*, *free*, *free_runs*, *largest_free_run* and
	*histogram*, whose rows have *at_least*, *runs* and *bytes*.

	*scattered* has *files*, *allocated*, *read_seconds* and
	*repaired_read_seconds*.

*--physical-order*
	List names in the order of their place on the disk, quoted for *tar -T*. Links,
	special files and empty directories come first.

*-0*, *--null*
	End each of those names with a zero byte, and do not quote it.

	platterfs frag --physical-order -0 photos | tar -cf photos.tar --null -T -

*filefrag*(8) works too, for root, on a volume of one block device below 8 TiB.
It counts every run, so it takes a striped file for a fragmented one.

# MAP

Draws each disk of the volume from its outer tracks to its inner: files, stripe
groups, metadata and free space. If _path_ is a file, the blocks of all its copies
are marked.

Several paths must be files of one volume. Each gets a colour, a letter and its
name in the legend of each disk where it has blocks; all other files are grey.
Files that share a cell take turns with such cells, so striped files alternate
at any scale, and contiguous ones are solid. Letters repeat after 64 files, and
colours after 127. *NO_COLOR* in the environment turns a terminal's colours off.

*-z*, *--zoom*
	Draw only the stretches of each disk that hold data, or that hold the files
	named. Dots stand for what is left out between them. The legend then counts
	what is drawn.

*--svg* _file_
	Write a picture with a legend instead. *-* is standard output. A file that is
	neither empty nor an SVG picture is not overwritten.

# DEFRAG

Defragments the files, and those below the directories, worst first, and prints
their figures before and after. It packs scattered small files in the directories'
order. It works at idle priority, which on an idle disk is full speed.

Files may be open, mapped and changing. Inode numbers, times and holes stay as
they are, and groups stay striped. A power cut or Ctrl-C harms nothing, and the
next run goes on. A file that is larger than any free run is improved as far as
the runs allow. Nothing to do is success.

The first copy of the files is repaired, and then the next, each on a disk of its
own. *device=* pins the first copy; if another is on that disk already, the two
change roles and nothing moves.

*--compact*
	Instead, gather the free space of each disk of the volume into one run, by
	packing the files towards the outer tracks. The files that it moves come out
	in one piece, but it may move nearly all data. Metadata, files with
	*never_defragment=on* or *zone=inner*, and damaged blocks stay, and may split
	the run. If it is stopped early, some files may be in more pieces than before
	until it runs again.

*-n*, *--dry-run*
	Move nothing, and show what there is to gain. With *--compact*, show the free
	space as it is.

*-t*, *--time-limit* _time_
	Start no further move after so long: 90 or 90s, 15m, 1h30m. The moves under
	way are finished first, which takes some seconds, and longer on a busy disk.

*--json*
	Print *dry_run*, *moved* (bytes) and *stopped* (null, "time_limit" or
	"signal"). For files it adds *examined*, *skipped_never_defragment*,
	*skipped_not_owned*, *before* and *after* (each with *fragments* and
	*read_seconds*), *scattered* as in *frag*, and *files*, each with *path*,
	*size*, *before* and *after*.
	With *--compact* it adds *devices*, each with a *before* and an *after* like a
	device of *frag*.

# LEARNED

Shows the last 64 moves that the volume made by itself, oldest first: what it moved,
how far it has got, and the reads that it moved them for. It gives the time of those
reads before and after, both as predicted and as measured. The prediction is the disks'
time, and the measurement is how long the readers waited, which is less if they
compute between reads. See LEARNING in *platterfs*(5).

It then lists up to 16 moves that recent reads suggest, and why each was not made. For
that it studies the history anew, which may read metadata for some seconds.

|[ *Reason*
:< *Meaning*
|  seen_once
:  The reads must occur twice.
|  does_not_pay
:  They would gain too little, or too little for the cost of the move.
|  slows_others
:  Other recent reads of the files would get slower.
|  not_recent
:  The files have been read in other ways since.
|  pinned
:  A setting or a user's own layout keeps these files where they are.
|  no_room
:  There is too little free space in one piece.
|  under_way
:  The move has begun.
|  waiting
:  It pays, and waits for a lull, for another move, or for its disks to be awake.
|  repeated
:  It was made twice within a day.
|  did_harm
:  It was made, and the reads got slower.

*--json*
	Print *learning* (whether it may move files now), *moved_today* and
	*daily_limit* in bytes, *moves* and *not_moved*.

	A move has *time* (seconds since 1970), *action* ("stripe", "separate",
	"interleave", "unstripe", "pack" or "defragment"), *files*, *first_path*, *stripe_unit*,
	*moved* and *total* in bytes, *finished*, *occurrences*, the predicted
	*read_seconds* and *read_seconds_after*, *measured_seconds* and
	*measured_seconds_after* (null if unknown), *runs_after*, *undoes* (it takes
	back a move that did harm), and a *state*: "under_way", "abandoned", "on_trial",
	"done", or after harm "to_undo", "undone" or "harmful" (there is no way back).

	Each of *not_moved* has *action*, *files*, *first_path*, *reason*, and, or null,
	*read_seconds*, *read_seconds_after* and *move_seconds*. A path starts at the
	volume's root, is always escaped, and is null for another user's file.

# PREFETCH

Reads files, trees or ranges into the daemon's cache in the order of the disk, so
that a program finds them there. Without a _path_, or for *-*, it reads a list from
standard input. You can prefetch what you may read, on one volume at a time.

```
platterfs prefetch photos/2024 && make-thumbnails photos/2024
platterfs prefetch <epoch.txt & ./train epoch.txt
```

The *window* is two thirds of the *cache*, divided among the prefetches that run. What
fits in it is read in one sweep. Then the command ends, and the data stays as any
cached data does. A program may start at once, and read in any order.

For a longer list, run the command beside the program, which must read in the list's
order; a tree has the order of *find*(1). The command keeps the window ahead of the
program, and sorts half a window at a time, so a larger cache gains more. The
program may have several workers that are up to half a window apart, and may leave
things out, up to two windows at a time. What the kernel has in its own cache is
read again, needlessly.

Once a program has kept to the list's order, its reads wait for the sweep, for up to
2 seconds each. Other reads go first, as always. A user's prefetch follows only that
user's reads, and root's follows everybody's. Under *ionice -c3* it uses only idle
time, and no read waits for it.

Each line of a list is a path, or a path, an offset and a length. Tabs, commas,
semicolons, bars or spaces separate these, the numbers are sizes, and fields may be
quoted. Empty lines, lines that begin with #, and a title at the top are passed over, as
are directories and special files, so that the output of *find* will do. A range ends
with its file at the latest. In a table that is not separated by spaces, a heading may
name the columns *path*, *offset* and *length* or *end*, in any order and among others.

```
images/0042.jpg
table.db 1638400 8K
```

*-t*, *--timeout* _time_
	Stop once the window is full and nobody has read from it for this long; 2
	minutes by default. That is no error. With 0 it reads what fits, and ends.

*-n*, *--dry-run*
	Print the path, offset and length of each range, and read nothing.

*-0*, *--null*
	The list holds only paths, each ended by NUL and taken as it is.

A program can also call *posix_fadvise*(2) with POSIX_FADV_WILLNEED. The kernel then
sends up to 512 reads at a time. When a thread has more than four under way, they are
sorted, and other threads' short reads go first.

# STAT

Shows what has happened since the mount or the last *--reset*: for each disk and queue
the depth, rate, latency percentiles and a histogram of the requests' waits, from
arrival to completion; seeks and their time; cache hits; readahead used and
wasted; bad blocks; and the busiest files. A sentence says what bounds the load:
not the disk if that is busy for less than half of the time, and otherwise seeks
or the platter's rate, whichever takes longer. Use *--watch* while a job runs.

Readahead is also shown for each pattern that it has followed: a *stream*, a
*backward* one, a *stride*, the *rows* of a stripe group, a *series* of large
files, the *neighbours* of small ones, and a *prefetch*. *other* is what was read to complete a
checksum or to be moved.

The longest stall is the most processor time for which one piece of work has kept
all other requests waiting. It should stay under 50 ms.

Energy is an estimate for a laptop drive: 2.3 W when busy, 1.25 W when idle, 0.8 W
asleep, and 4.5 W for the 4 seconds of each spin-up. The daemon's processor time
counts 10 W. Sleep and spin-ups are as the daemon knows them; see SLEEP in
*platterfs*(5).

The time spent seeking, which includes waiting for the platter, is the time that the
drive worked less what its transfers took. On the simulated drives it is within 15%, or
within 1.5% of the busy time where there are hardly any seeks. It is too high, by up to a
third, for files of a few megabytes on a drive that reads far past their ends, and a fifth too low
for scattered writes of 16K on one that journals them. On an overloaded machine it takes in the
delays of synced writes, and leaves out the revolutions that streams lose.

*--reset*
	Print the figures, and then count anew from zero, for *top --totals* too. It is for
	root and the user who mounted the volume, and leaves the error counts of *status*.

*-w*, *--watch*
	Go on until interrupted, with the figures of each second.

*--json*
	Print *devices* (each with its counters, *estimated_joules*, *queues*, and
	*bound_by*: "seeks", "platter" or "other"; a queue's *waits* have *up_to_ms* and *requests*),
	the daemon's *processor* (*seconds*, *estimated_joules* and *longest_stall_seconds*),
	*cache* in bytes, the counters *data* (in blocks of 4K, but for
	*inline_syncs*) and *metadata*, and *busiest_files*. Their paths start at the
	volume's root, are always escaped, and are null for other users' files. With
	*--watch*, one object a line.

# TOP

Shows who uses the disks. On a terminal it is a live screen. With *--json*, or in a pipe, it
reports on one interval. It wakes no disk, and does not keep the volume from being unmounted.

Each disk has its state, the shares of the time in which it was busy and seeking, its seeks and
rates, and the requests in its queue.

Each process has the disk time and the bytes that it caused, and below that its files and its
metadata. What came from a cache is not counted, and readahead is. A delayed write is charged to
the file's last writer, and a commit to whoever made the oldest change in it. The daemon's own
jobs are in brackets, such as [scrub] or [checkpointer]. DISK names the disks that a row has ever
used. The daemon keeps 1,024 rows: the most recent and the most costly.

WOKEN BY gives the process, operation and file of each disk's last 8 wake-ups: spin-ups, and
commands after ten idle seconds. [outside] is a program that used the drive itself. KEPT AWAKE BY
lists what has come back again and again since the last spin-up. For an operation on a name,
such as mkdir, the file is the directory.

Ordinary users see the names of their own processes and files only. Paths start at the volume's
root. A file is shown by its inode while its name would have to be read from a sleeping disk.

On the screen *q* quits, *t* switches between the last interval and the totals, *s* sorts by
disk time or by bytes, *f* shows every file, *w* shows every wake-up, and the arrows scroll.

*-d*, *--interval* _time_
	The time between samples, from 0.1 seconds. The default is one second.

*--totals*
	Show the time since the mount, or since *stat --reset*.

*-w*, *--watch*
	Print a report for each interval, until interrupted. With *--json*, one object a line.

*--json*
	Print *seconds*, *devices* and *processes*.

	A device has *device*, *name*, *asleep*, *spin_ups*, *busy* and *seeking* (from 0 to 1),
	*seeks_per_second*, *read_bytes_per_second*, *written_bytes_per_second*, *queue*, *woken_by*
	(the latest first) and *kept_awake_by* (the most frequent first).

	A process has *pid*, *uid* and *command*, which are null for another user's, or else *job*.
	It has *disk_seconds*, *bytes_read*, *bytes_written* and *devices*, and so have its *metadata*
	(or null) and each of its *files*. A file has *inode* and *path*, which is always escaped,
	and null if the file is another user's, is deleted, or has *path_pending*.

	Rows of *woken_by* and *kept_awake_by* name a process and a file in the same way, and have
	*operation* and *seconds_ago*. The first add *spun_up* and *rest_seconds*, and the second
	*visits* (at most one a second) and *every_seconds*.

# TUNE

Shows the options that can change while mounted, and the drives' figures. With
_key_=_value_ it changes the options until unmount: all those given, or none.
Spaces or commas separate them. The keys are *readahead*, *kernel_readahead*,
*cache*, *cache_policy*, *commit*, *sched*, *short_max*, *slice*, *power*, *spindown*,
*rebuild_share*, *rebuild_after*, *disk_timeout*, *checksums* and *learn*; see *platterfs*(5).

*trace*=_file_ starts a trace like that of the mount option, and *trace=off* ends it. The
daemon creates the file, readable by its owner alone. It must not exist yet, and must lie on
another filesystem.

*--calibrate*
	Measure each drive's rate, revolution and seek times by reading for a few
	seconds, and keep them on the volume. The disks should be idle. A device that
	shows no seek time gets a typical hard disk's figures, and an SSD only its rates.

*--json*
	Print *options*, *devices* and *trace* (the file, "on" for ordinary users, or null).

# STATUS

Says whether the disks and the data are all right, and what to do if not. It
answers from memory, so it wakes no disk, and it knows only of damage that a read,
a write or *scrub* has met. It marks the disks that are *asleep*, and shows the
daemon's version: after an upgrade the old daemon serves the volume until it is
mounted again, and a command that needs the new one says so.

It exits with 3 if a device is missing, has failed, has vanished from the system while it
was idle, or has counted errors or slow commands (with no answer for 5 seconds); if a file is
damaged or cannot be read; if metadata is damaged, or is on fewer disks than it should
be; if files lack copies that cannot be made now; or if an error has stopped the
volume. Each disk's counts of read, write and checksum errors are kept across mounts.

It warns, and leaves the exit status alone, if a writable volume is over 95% full or has
had no whole scrub for 45 days, and if a drive has pending sectors or predicts its failure.

If *smartctl*(8) is on the PATH and you may open the drives, it shows their reallocated and
pending sectors and their temperature. It asks only drives that the volume has used in the last
30 seconds, so that they can still fall asleep, and waits at most 5 seconds for them.

When a disk with data goes away, the daemon counts the files that depend on it. Those
with no other copy *wait for a disk*, and count as damaged once that disk is given up.
It names the first 256 of each kind; *device lost* names all. On a large volume the
count takes a while, and may be older than the latest changes.

It also gives the share of the data that has only one copy, which is no error. The
daemon counts that from the metadata, but reads it only while its disk is in use
anyway, so the figure may be missing at first. On a large volume it is counted again
once a hundredth of the data has come or gone, or after a day. *usage* is always current.

The volume remembers up to 256 files with damaged blocks, and that there were more. A file
leaves the list when it is deleted, when its damaged blocks are overwritten or cut
off, or when a whole scrub finds it sound. Its path is the one that it had when the
damage was found, or at the last scrub. Only root and the user who mounted the
volume see paths. A read-only mount forgets what it found when it ends.

*--reset-errors*
	First set all disks' counts of errors and slow commands to zero. The volume must be writable.

*-q*, *--quiet*
	Print only the problems and warnings, one a line.

*--json*
	Print *healthy*, *advice* (sentences), *version* (the daemon's), *read_only*,
	*read_only_because* (null unless the mount chose that), *dormant*, *stopped*,
	*metadata_damaged*, *metadata_disks* (that hold a working copy of it),
	*metadata_disks_wanted*, *metadata_lacks_copies*, *devices* (as *device list* does),
	*damaged_files*, *more_damaged_files* (than are listed), *unavailable_files* (that
	wait for a disk), *copies*, *last_scrub*, *current_scrub*, *scrubbing* and *jobs*.

	*warnings* are the sentences of *--quiet*. *nearly_full* goes by *size_bytes* and
	*available_bytes*, and *scrub_overdue* by the last scrub, or else by when the volume was
	*created*. A device also has *slow_commands* (of this mount), *stalled* (it is not answering now),
	*vanished*, *idle_seconds* and *smart*: a row for each *drive*
	that answered, with *predicts_failure*, *reallocated_sectors*, *pending_sectors* and
	*temperature_celsius*, or null for those that it does not tell.

	A job has its number as *job*, *kind* ("defrag", "pack", "compact", "scrub", "remove"
	or "balance"), *device* (or null), *user* (null for root and the user who mounted the
	volume), *awaits_room*, and in bytes *done*, *total* and *moved*.

	The totals are *damaged_count*, which includes the *lost_count* files that lost
	*lost_bytes* with a disk that was given up, *unavailable_count* and
	*unavailable_bytes*. They are whole if *counted* is true; *counting* says that a
	count is under way.

	*copies* has *missing_bytes*, *pending_files* (also those with a copy too many, and
	directories whose number is on its way down) and *working*. Copies on a disk that is
	away count as missing. *one_copy_bytes* of *data_bytes* had one copy at *counted_at*;
	these are null until counted.

	A file has *inode*, *path*, *bytes* (at most so many are damaged), *device*
	(null if the data never got to one) and *found*. A scrub is null, or has *ended* or *began*, *read_bytes*,
	*damaged_bytes*, *unverified_bytes* and *metadata_damage*. Times are seconds
	since 1970.

*--prometheus*
	Print the same as metrics, for the textfile collector of node_exporter. Alert on
	*platterfs_healthy*. It exits with 0 whatever it finds. If the volume is not mounted
	or its daemon is dead, *platterfs_healthy* and *platterfs_up* are 0.

# HEALTH CHECKS

The package turns on two timers, for every volume that root has mounted. After *meson install*,
enable them yourself.

*platterfs-health.timer*
	Runs *status* every hour, which wakes no disk. It also reports a volume of _/etc/fstab_ that
	should be mounted and is not. Its service fails while there is a problem.

*platterfs-scrub.timer*
	Each night, on mains power, scrubs the volumes whose last whole scrub is 30 days old, and
	then checks them. A scrub that was stopped goes on the next night.

Problems and warnings go to the journal. A new one is also sent by *sendmail*(8) and to a hook. A
problem is sent again each day. A warning is sent once, and again only after two weeks without it.
_/etc/default/platterfs_ may set:

*MAILTO*=_address_
	The default is root. Empty means no mail.

*HOOK*=_program_
	It gets the mount point and "problem" or "warning" as arguments, and the text on standard
	input. If neither it nor the mail succeeds, the next check tries again.

There are also timers for one volume, which are off until you enable them:
*platterfs-defrag@*_mount_*.timer* (weekly), *platterfs-scrub@*_mount_*.timer* (monthly) and
*platterfs-status@*_mount_*.timer* (hourly; its service fails unless the volume is mounted and
healthy, for an *OnFailure=* unit). *platterfs-scrub.timer* passes over a volume whose own
scrub timer is enabled, or masked:

```
systemctl mask platterfs-scrub@"$(systemd-escape --path /data)".timer
```

# USAGE

Shows what uses the space below _path_, or the current directory, what is protected,
and what would be lost with each disk. The first table has a row for each subfolder:
its files, their room on all disks, and how much of their data has one, two and three
copies. The second has a row for each disk: what it holds of these files, and how much
of that, in how many files, is on no other working disk.

Copies are counted where they lie now, whatever was asked for. Those on a disk that is
away, a second one on the same physical disk, and cached ones on an SSD do not count,
and no data has more copies than the metadata has. Sizes are whole blocks, with
preallocated ones and without holes. A file with several names counts once, under the
first that is met. Directories, links and other metadata are not counted.

It reads only metadata, from one disk, and writes nothing. Files and directories that
you may not read are left out, and it says how many; your own files always count.

*-d*, *--device* _device_
	Only the data that has a copy on this disk, which may be missing. Give its
	number or its path. What has one copy would then be lost with it.

*-a*, *--all*
	Show every subfolder, and not only the 20 largest.

*-l*, *--list*
	Print the path of each file instead, by each of its names.

*--one-copy*
	With *--list*, only the files with data that has no second copy.

*-0*, *--null*
	With *--list*, end each path with NUL, and escape nothing.

*--json*
	Print *path*, *device* (or null), *total*, *folders*, *devices* and *left_out*.
	A folder has its name as *path*, or "." for the files that are in none. Like the
	total it has *files*, *stored_bytes* (all copies) and *data_bytes*, which is the sum
	of *one_copy_bytes*, *two_copies_bytes*, *three_copies_bytes* and *unreadable_bytes*;
	also *lacking_bytes* of copies that were asked for, and *pending_bytes* that are not
	written yet. A device has *device*, *name*, *state*, *size*, *files*, *bytes*,
	*only_here_files*, *only_here_bytes* and *cached_bytes*.

# PROTECT

Waits, with a progress bar, until every file of the volume has the copies that were
asked for, and that is durable. The daemon makes them whether or not this runs. It
exits with 3, and says why, if some cannot be made now, if the metadata is on too few
disks, or if a file is damaged or cannot be read.

Otherwise it looks at every file below _path_, and says how many have only one copy
and how to give them two. That is no error. Other users' files are counted only for
root and the user who mounted the volume.

*--list*
	Do not wait, but print a path from the volume's root for each file that lacks
	copies or needs a disk that is away. Only root and the user who mounted the
	volume may.

*-0*, *--null*
	With *--list*, end each path with NUL, and escape nothing.

# SCRUB

Reads the volume's metadata and data in disk order at idle priority, checks them
against their checksums, and names what is damaged, with every hard link. Paths
start at the volume's root.

Every copy is checked. A bad one is healed from a good one, and counts against its
disk, but a file is damaged only where no copy at hand is good. A bad copy that
cannot be healed, as on a read-only mount, is named and gives exit status 3. So
is one that could not be read because its disk was silent for a while. A whole
scrub ends with what *status* knows of files that are not safe.

It also names the files that it could not verify, because blocks had no checksum:
they were written with *checksums=off*, or torn by a power cut. That does not
count as damage. On a writable volume with checksums on, those blocks get a
checksum of what they hold now, so only this one scrub names them. They get none
while a copy is absent, or if their copies differ, which is reported.

On a writable volume it also tests the free blocks that were retired after a failed
write. Those that take a pattern and read it back are used again.

A scrub that was stopped goes on where it was, also after a remount; a crash costs
it up to a minute. Its report includes the damage found before. A read-only mount
keeps the place only until it ends. One scrub runs at a time: a second command watches
the first one's job.

*-t*, *--time-limit* _time_
	Stop after so long, as for *defrag*.

*--restart*
	Begin anew, even if the last scrub was stopped.

*--json*
	Print *complete*, *files*, *unverified*, *metadata*, and these counts:
	*data_bytes* and *metadata_bytes* were read, *damaged_bytes* of file data are
	damaged, *protected_bytes* had no checksum and got one, *unprotected_bytes*
	still have none, and *released_bytes* of retired blocks passed their test.
	They are of this run, and *resumed_bytes* were read before it.

	Each of the damaged *files* has *inode*, *path* (null if it has no name) and
	*ranges*, each with *offset*, *length*, *device* and a *cause*: "checksum",
	"unreadable", "missing", "metadata", or "earlier" if it was found before this
	run. One with further hard links has *other_links*, each with a *path*.

	An *unverified* file has *inode*, *path* and *ranges*, each with *offset*,
	*length*, *protected*, and *copies_differ* if they do. A row of *metadata* has *what*, *device*, *physical*
	and *healed*.

	*bad_copies* lists, like *files*, the ranges that have a good copy elsewhere,
	each with *healed*. *healed_bytes* and *unhealed_bytes* count them.

# CANCEL

Stops the job that *status* lists under that number, and waits until it has stopped.
A disk that was being removed takes new data again. Users may cancel their own jobs;
root and the user who mounted the volume may cancel any.

# LABEL

Prints the volume's label, or sets it to _name_, of up to 63 bytes. An empty _name_
removes it. udev is told, so _/dev/disk/by-label_ follows; change *LABEL=* in
_/etc/fstab_ yourself. If the power fails meanwhile, run it again.

*--new-uuid* gives the volume a random UUID and prints it, so that a clone and its
original can be told apart. All members must be there. Change *UUID=* in _/etc/fstab_.

# GROW

Takes in the new space of each partition or image of the volume that has become
larger at its end. Enlarge it first; a loop device also needs
*losetup --set-capacity*. After a power cut a device has its old size or its new
one, and *grow* can run again. A volume cannot shrink, except by *device remove*.

# DEVICE

Shows and changes the disks of a volume. If _/etc/fstab_ names a disk by its path,
change it when that disk is removed.

A power cut or Ctrl-C harms nothing, and the same command goes on. If the power
failed during *add* or *remove*, mount by another member's name: the device is
taken if it is a member.

While the metadata is being copied to another device, the volume stays in full
use, but commands that change its devices wait.

*list*
	Show each device's number, name, size, use and class (*hdd* or *ssd*), and
	which hold the metadata. A device is *active*, *draining* (it takes no new data),
	*removing*, *offline*, *failed* (during this mount), *missing* (left out with *-o
	degraded*) or *lost* (given up, and some files still have data on it). One that
	is not here is shown by its last path.

*add*
	Format a partition or an existing image, and make it a member. If the metadata
	has one copy, the new device gets the second. Files stay where they
	are until *balance*. It says whether the device became a hard disk or an SSD; an
	SSD is discarded whole, and takes a copy of the metadata over from a hard disk.
	See AN SSD in *platterfs*(5).

	*--unverified* takes an outdated member back although it has the only copy of data
	without checksums, which may now be older data or another file's.

	A member that is missing or offline, has failed or was given up is not formatted, even with
	*--force*, but taken in again with its files. So is an outdated copy of one; see
	*platterfs*(5). If that is not possible, as for a clone's disk, it is refused.

*remove*
	Move all data and metadata off a device, given by path or number, and erase its
	labels. It refuses at once if the others lack room. Files move even if they are
	pinned or have *never_defragment=on*; *defrag* puts moved stripe groups in
	order. If blocks are damaged, the device stays, *draining*, until their files are
	restored or deleted; *replace* goes on without them.

	Each copy goes to a disk that has no other copy of it, and other files' copies
	move to make room there. If too few disks would remain, or the copies fit in no
	arrangement, it refuses before anything moves: add a disk, or lower *copies=*.
	If the others fill up meanwhile, the command exits with 1. The job then waits, and goes
	on by itself when there is room; *platterfs cancel* opens the device again.

	On a volume of two devices, it also checks and heals the copy of the metadata
	that will remain.

	The kernel holds the block device that was named first at mount, even after it
	is removed, until the volume is unmounted.

*replace*
	Add _new_, move the files of _old_ to it, and remove _old_. It refuses a disk that
	is too small before it writes to it. _new_ gets a number of its own, so set
	*device=* anew on pinned files.

	A block that is bad in every copy is given up, once it has failed twice by itself while
	its disk answers. It then gives EIO until it is overwritten. The command names the files,
	exits with 3, and leaves _old_ unerased, for a recovery service; the system log has
	each block's place on it. Disconnect it before the next mount. A drive may take a minute for each
	such block. Nothing is given up while another copy is on a disk that is away.

	If _old_ is missing or offline, or has failed, it is given up once _new_ is added; no other
	device is. That takes *--missing* if some data has no copy on a working disk.
	The command then waits, as *protect* does, until the copies are rebuilt, and exits
	with 3 if some file is lost or still lacks a copy. After Ctrl-C the rebuilding goes on.

	If _new_ turns out to be a member that was away, it is taken in again, and
	nothing is replaced.

*drain*
	Put no new data on a device, also after a remount. Its files stay, and can be
	overwritten in place; its free space does not count in *df*(1). It keeps its
	copy of the metadata. One device must be left that takes data, and a disk for
	each copy of its files. A disk that keeps failing is drained by itself; see SICK DISKS
	in *platterfs*(5).

*activate*
	Let it take new data again, and forget that it kept failing.

*offline*
	Close a device, and go on without it as if it had failed, for instance to copy it with
	*ddrescue*(1). Until *add* takes it in again, nothing is written to it, and mounts need
	neither it nor *-o degraded*. A disk that hangs is not waited for. It refuses the only
	device with the metadata, and without *--force* one that has the only working copy of some
	data.

*balance*
	Move whole files off the devices that are over 2% fuller than the volume.
	Those take no files, and keep at least half of their share. Each copy moves by
	itself, and never to the disk of another.
	A directory's files that are not large go to one device, as long as that needs more.
	Pinned, striped, *together* and *never_defragment* files stay. It also makes the metadata's
	missing copies, and moves the files that are not pinned off an SSD beside hard disks.

	Last, it frees room that data with several copies cannot use, since too few
	disks have it. That may split a file between disks. It goes by the root's *copies*,
	or by a higher number that an eighth of the data has.

*lost*
	List the files below _path_ that have data on a missing or lost device, and no
	other copy of it at hand. That data gives EIO until its disk returns, or the file is
	deleted or truncated.

*--json*
	*list* prints *devices*, each with *device*, *name* (null if it is absent),
	*uuid*, *state*, *defect* (null, "outdated" or "read-only"), *catching_up* (after it was outdated),
	*asleep*, *class*, *metadata*, *data* (false for an SSD beside hard disks
	that holds none), *last_path* and *serial* (null if unknown), *ignores_flushes*
	(its write cache cannot be flushed), *catalogue* (*current*, *behind*, *none*, or
	*needless* for a disk with the metadata), *catalogue_time* (seconds since 1970, or null),
	*catalogue_lacks_data* (it is behind not only in names), *catalogue_in_use*,
	*catalogue_error* (or null),
	*read_errors*, *write_errors* and *checksum_errors*, and in bytes *size*, *used*,
	*free* and *bad_bytes* (not used again). *lost*
	prints *files*, each with *path*, *inode* and *lost_bytes*.

*-0*, *--null*
	With *lost*, end each name with a zero byte, and do not escape it.

*-f*, *--force*
	With *add* and *replace*, overwrite a filesystem, a partition table or another
	signature, but never a member of this volume.

*--erase*
	With *add* and *replace*, overwrite the device even if it is a member of this
	volume. Whatever lay only on it is destroyed.

*--ssd*, *--hdd*
	With *add* and *replace*, take the new device for an SSD, or for a hard disk,
	whatever its rotational flag says or its seeks show.

*--missing*
	With *remove*, give up the missing or failed _device_, or all of them if none is
	named. With *replace*, give up _old_ even if that loses files. Both say how much
	data has no other copy, and ask first if standard input is a terminal.

	The volume then mounts without the disk, and is writable. A read-only mount by an
	ordinary user must be unmounted and mounted again for that.

	Keep the disk. If it works again, *add* brings back those of its files that were
	not deleted or written again meanwhile, and so does a mount that finds it.

After disk 2 has failed:

```
mount -t platterfs /dev/sdb1 /data -o degraded
platterfs device lost /data > to-restore.txt
platterfs device replace --missing /data 2 /dev/sde1
```

Then restore the listed files from a backup, over the damaged ones.

# DUMP

Prints the labels and checkpoints of a volume that is not mounted; see
*platterfs-format*(5). The output is for people, and may change.

*--nodes*
	Also list the nodes of the tree.

*--items*
	Also list every item, with the log applied.

*--inode* _number_
	Also list the items of that inode alone.

*--log*
	Also list the changes in the log.

# FILE NAMES

In text, a backslash in a name is doubled, and \\xNN stands for each byte that is
not UTF-8, or belongs to a control character or to one that hides or reorders
text, such as U+202E. In the JSON of *frag*, *defrag*, *stripe*, *status*,
*usage*, *scrub* and *device*, a *path*
that is UTF-8 stands as it is. Any other is escaped in that way, and has
*path_escaped* beside it.

# EXIT STATUS

[[ 0
:< Success, also when there was nothing to do or the time limit ended a job.
|  1
:  A failure, named on standard error. Other paths were still handled.
|  2
:  A wrong command line.
|  3
:  *scrub* found damage, *protect* or *device replace* could not finish, *device replace* gave up blocks, or *status* found something that needs attention.
|  130
:  A signal stopped a job.

# ENVIRONMENT

*NO_COLOR*
	If set, *map* uses no colours.

# SEE ALSO

*platterfs*(5), *mount.platterfs*(8), *mkfs.platterfs*(8), *fsck.platterfs*(8),
*platterfs-bench*(1)
