platterfs(1)

# NAME

platterfs - show and steer a platterfs volume

# SYNOPSIS

*platterfs* _command_ [_option_...] _path_...

# DESCRIPTION

This page describes each command. For the steps of a task, such as replacing a disk, read
*platterfs-guide*(7) first.

|[ *Command*
:< *Use it to*
|  *status*
:  See whether all is well
|  *usage*
:  See what takes the space, and what has copies
|  *protect*
:  Wait until files have their copies
|  *undo*
:  Bring back what was deleted
|  *scrub*
:  Check every checksum
|  *device*
:  Add, remove or replace a disk
|  *top*
:  See who uses the disks, or what woke them
|  *stat*
:  See seeks, queues, cache and readahead
|  *layout*
:  Set the copies or placement of files
|  *stripe*, *unstripe*
:  Interleave files that are read in turn
|  *prefetch*
:  Read a list ahead of a program
|  *learned*
:  See what the volume moved by itself
|  *frag*, *map*, *defrag*
:  See or repair fragmentation
|  *tune*
:  Change options while mounted
|  *cancel*
:  Stop a background job
|  *label*, *grow*
:  Rename or enlarge the volume
|  *dump*
:  Print the structures on a disk

Every command but *dump* works on a mounted volume, while it is in use. These rules hold for all of
them:

- _mount_ is any file or directory of the volume.
- A _size_ is a number of bytes with an optional unit: 959488, 937K, 1m, 1.5GiB. K, M, G and T are
  powers of 1024, and KB, MB, GB and TB are powers of 1000.
- A _time_ is 90 or 90s, 15m, 1h30m.
- *--json* prints a report for scripts. *platterfs-json*(5) lists its fields.
- *-h* or *--help* after a command lists its options. *platterfs --version* (*-V*) prints the
  version.
- Trees are walked without following symbolic links or entering other mounts.
- Predicted read times assume a cold cache and an idle disk. They come from the drive's figures,
  which *tune* shows.

# STATUS

*platterfs status* [*--json*|*--prometheus*|*--quiet*] [*--reset-errors*] _mount_

Says whether the disks and the data are all right, and what to do if not. It also shows which disks
are asleep, the running jobs, the share of the data that has only one copy, and how far back *undo*
reaches.

*status* answers from memory, so it wakes no disk. It knows only of damage that a read, a write or a
*scrub* has met.

*-q*, *--quiet*
	Print only the problems and warnings, one a line.

*--reset-errors*
	First set every disk's counts of errors and slow commands to zero. Otherwise the counts of
	read, write and checksum errors are kept across mounts. The volume must be writable.

*--prometheus*
	Print metrics for the textfile collector of node_exporter, and exit with 0 whatever they
	say. Alert on *platterfs_healthy*. If the volume is not mounted or its daemon is dead,
	*platterfs_healthy* and *platterfs_up* are 0.

## Problems and warnings

A problem gives exit status 3:

- A disk is missing, has failed, or has vanished from the system while it was idle.
- A disk has counted errors, or in the last day has had a slow command: one with no answer for 5
  seconds.
- A file is damaged or cannot be read.
- Metadata is damaged, or is on fewer disks than it should be.
- Files lack copies that cannot be made now.
- An error has stopped the volume.

A warning leaves the exit status alone:

- A writable volume is over 95% full, or has had no whole scrub for 45 days.
- A drive has pending sectors, or predicts its own failure.

If *smartctl*(8) is on the PATH and you may open the drives, *status* shows their reallocated and
pending sectors and their temperature. So that drives can still fall asleep, it asks only those that
the volume has used in the last 30 seconds. It waits at most 5 seconds for them.

*status* also shows the daemon's version. After an upgrade the old daemon serves the volume until
you mount it again, and a command that needs the new daemon says so.

## Damaged and unavailable files

The volume remembers up to 256 files with damaged blocks, and whether there were more. A file leaves
that list when you delete it, overwrite or cut off its damaged blocks, or when a whole scrub finds
it sound. The path shown is the one that the file had when the damage was found, or at the last
scrub. Only root and the user who mounted the volume see paths. A read-only mount forgets its
findings when it ends.

When a disk goes away, the files that have no other copy *wait for a disk*. They count as damaged
once that disk is given up. *status* names the first 256 of each kind, and *device lost* names all.
On a large volume this count takes a while, and may miss the latest changes.

The share of data with one copy is no error. It may be missing at first, because the daemon counts
it only while the disk with the metadata is in use anyway. A large volume is counted again after a
day, or once a hundredth of its data has come or gone. *usage* is always current.

# USAGE

*platterfs usage* [*--device* _device_] [*--all*] [*--json*] [_path_]++
*platterfs usage* [*--device* _device_] *--list* [*--one-copy*] [*-0*] [_path_]

Shows what takes the space below _path_, what is protected, and what you would lose with each disk.
The default _path_ is the current directory. There are two tables:

- For each subfolder: its files, their room on all disks, and how much of their data has one, two
  and three copies.
- For each disk: what it holds of these files, and how much of that, in how many files, is on no
  other working disk.

*-a*, *--all*
	Show every subfolder, and not only the 20 largest.

*-d*, *--device* _device_
	Count only the data that has a copy on this disk. Give the disk's number or path; it may be
	missing. The data with one copy is then what would be lost with that disk.

*-l*, *--list*
	Print the path of each file instead, once for each of its names.

*--one-copy*
	With *--list*, print only the files with data that has no second copy.

*-0*, *--null*
	With *--list*, end each path with NUL, and escape nothing.

Copies are counted where they lie now, whatever *copies* asks for. A copy does not count if its disk
is away, if it shares a physical disk with another copy, or if it is a cached copy on an SSD. No
data counts as having more copies than the metadata has.

Sizes are whole blocks, with preallocated blocks and without holes. A file with several names counts
once, under the first name met. Directories, links and other metadata are not counted. What is kept
for *undo* has a line of its own.

*usage* reads only metadata, from one disk, and writes nothing. It leaves out the files and
directories that you may not read, and says how many. Your own files always count.

# PROTECT

*platterfs protect* [*--list* [*-0*]] _path_

Waits, with a progress bar, until every file of the volume has the copies that were asked for, and
those are durable. The daemon makes the copies whether or not this command runs.

It exits with 3, and says why, if some copies cannot be made now, if the metadata is on too few
disks, or if a file is damaged or cannot be read.

Otherwise it says how many files below _path_ have only one copy, and how to give them two. That is
no error. Other users' files are counted only for root and the user who mounted the volume.

*--list*
	Do not wait. Print each file that lacks copies or needs a disk that is away, by its path
	from the volume's root. This is for root and the user who mounted the volume.

*-0*, *--null*
	With *--list*, end each path with NUL, and escape nothing.

# UNDO

*platterfs undo* *--list* [*--json*] _path_++
*platterfs undo* *--to* _when_ [*--into* _directory_] [*-n*] [*-v*] [*--json*] _path_++
*platterfs undo* *--purge* [*-n*] [*-v*] [*--json*] _path_

Brings back what was deleted, replaced, renamed or truncated at or below _path_, which need not
exist any more. That works only where *keep* was set beforehand, and not for data that was
overwritten in place; see UNDO in *platterfs*(5).

*-l*, *--list*
	Show what can come back, when it went, and which user did it.

*-t*, *--to* _when_
	Put the file or tree back as it was then, with its owners, modes, times, attributes, hard
	links and layout. Directories that are missing above it come back too. _when_ is in local
	time: *10m*, *'2 hours ago'*, *14:00*, *'yesterday 14:00'*, *'2027-01-05 14:00'*, or *@* and
	the seconds since 1970. A time of day alone is its last occurrence.

*--into* _directory_
	With *--to*, leave the present alone, and make a copy in that directory of the same volume.
	The copy takes room. Your copy of another user's file is your own, unless you are root.

*--purge*
	Delete for good what is kept there. Files that exist stay.

*-n*, *--dry-run*
	Only show what would happen.

*-v*, *--verbose*
	Name each change.

*--to* also removes what has come into the tree since, and moves back what was moved out. Whatever
it removes is kept in its turn, and it prints the command that takes the undo back. It can be
stopped and run again.

No data is copied, unless a truncated file has several names or was cut only in part. Such a file
is rewritten where it is, and keeps its present owner and mode.

If some of the past is no longer kept, *undo* names the directory or file, removes nothing from
that directory, and exits with 3.

You see and restore a file only if you own it or may read and write it, and the same goes for its
directory. In a sticky directory you must own one of the two. Another user's file that was moved
must still be within your reach. Only the file's owner and root may purge it.

Unless you are root, a file that is copied or rewritten loses its capabilities and the set-ID bits
that you could not set, and device files are not copied.

# SCRUB

*platterfs scrub* [*--time-limit* _time_] [*--restart*] [*--json*] _path_

Checks every copy of the volume's metadata and data against its checksums, and heals a bad copy from
a good one. It reads in disk order, at idle priority. The package runs it each month; see HEALTH
CHECKS.

A scrub that was stopped goes on where it was, also after a remount, and still reports the damage
that it found before. A crash costs up to a minute of its progress, and a read-only mount forgets
the place when it ends. One scrub runs at a time: a second command watches the first one's job.

*-t*, *--time-limit* _time_
	Stop after so long, as for *defrag*.

*--restart*
	Begin anew, even if the last scrub was stopped.

The report names these, by their paths from the volume's root:

*Damaged files*, with every hard link
	No copy at hand is good. The exit status is 3.

*Bad copies*
	Another copy is good. A bad copy counts against its disk. The exit status is 3 if the copy
	could not be healed, as on a read-only mount, or could not be read because its disk was
	silent for a while.

*Files that could not be verified*
	Some blocks had no checksum, because they were written with *checksums=off* or torn by a
	power cut. That is not damage. On a writable volume with checksums on, the blocks get a
	checksum of what they hold now, so only this one scrub names them. They get none while a
	copy is absent, or if their copies differ, which is reported.

A whole scrub ends with what *status* knows of files that are not safe. On a writable volume it also
tests the free blocks that were retired after a failed write, and returns to use those that can be
written and read back.

# DEVICE

*platterfs device list* [*--json*] _mount_++
*platterfs device add* [*--force*|*--erase*|*--unverified*] [*--ssd*|*--hdd*] _mount_ _device_++
*platterfs device replace* [*--force*|*--erase*] [*--ssd*|*--hdd*] [*--missing*] _mount_ _old_ _new_++
*platterfs device remove* _mount_ _device_++
*platterfs device remove* *--missing* _mount_ [_device_]++
*platterfs device drain*|*activate* _mount_ _device_++
*platterfs device offline* [*--force*] _mount_ _device_++
*platterfs device balance* _mount_++
*platterfs device lost* [*--json*] [*-0*] _path_

Shows and changes the disks of a volume. Name a member by its path or its number.

A power cut or Ctrl-C harms nothing: run the same command again to go on. If the power failed during
*add* or *remove*, mount by the name of another member. The mount then takes the device if it is a
member.

While the metadata is being copied to another device, the volume stays in full use, but commands
that change its devices wait.

## list

Shows each device's number, name, size, use and class (*hdd* or *ssd*), and which devices hold the
metadata. A device that is not here is shown by its last path.

|[ *State*
:< *Meaning*
|  active
:  In normal use.
|  draining
:  It takes no new data.
|  removing
:  Its data is moving to the others.
|  offline
:  It was set aside with *device offline*.
|  failed
:  It failed during this mount.
|  missing
:  The volume was mounted without it.
|  lost
:  It was given up, and some files still have data on it.

## add

Formats a partition or an existing image, makes it a member, and says whether it became a hard disk
or an SSD. Files stay where they are until you run *balance*. If the metadata has one copy, the new
device gets the second. An SSD is discarded whole, and takes a copy of the metadata over from a hard
disk; see AN SSD in *platterfs*(5).

*add* also takes back a member that is missing, offline, failed, given up or outdated. Such a member
keeps its files, and is not formatted even with *--force*. If it cannot be taken back, as with a
disk of a clone, it is refused.

## replace

Adds _new_, moves the files of _old_ to it, and removes _old_. A disk that is too small is refused
before anything is written to it. _new_ gets a number of its own, so set *device=* anew on the files
that were pinned to _old_.

If _old_ has bad blocks
	A block that is bad in every copy is given up, and gives EIO until it is overwritten. That
	happens only after this very block has failed twice while its disk answers, which may take a
	drive a minute for each block. Nothing is given up while another copy is on a disk that is
	away.

	The command then names the files, exits with 3, and leaves _old_ unerased for a recovery
	service. The system log has each block's place on it. Disconnect _old_ before the next
	mount.

If _old_ is missing, offline or failed
	_old_, and no other device, is given up once _new_ is added. If some data has no copy on a
	working disk, you must confirm that with *--missing*. The command waits, as *protect* does,
	until the copies are rebuilt, and exits with 3 if a file is lost or still lacks a copy. The
	rebuilding goes on after Ctrl-C.

If _new_ is a member that was away
	It is taken in again, and nothing is replaced.

## remove

Moves all data and metadata off a device, and erases its labels. Files move even if they are pinned
or have *never_defragment=on*. Run *defrag* afterwards to put moved stripe groups in order. If
_/etc/fstab_ names this disk by its path, change that line.

- Each copy goes to a disk that has no other copy of the same data. Other files' copies move to make
  room there.
- If too few disks would remain, or the data fits in no arrangement, *remove* refuses before
  anything moves. Add a disk, or lower *copies*.
- If the other disks fill up meanwhile, the command exits with 1. Its job waits, and goes on by
  itself when there is room. To keep the device instead, use *cancel*.
- If blocks are damaged, the device stays, *draining*, until you restore or delete their files.
  *replace* goes on without them.
- On a volume of two devices, the copy of the metadata that will remain is checked and healed.
- The kernel holds the block device that was named first at mount until the volume is unmounted,
  even after that device is removed.

With *--missing* it gives up a device that is missing or has failed, or all such devices if you name
none. The volume then mounts without them, and is writable. A read-only mount by an ordinary user
must be unmounted and mounted again for that.

Keep a disk that you gave up. If it works again, *add* brings back those of its files that were not
deleted or written again meanwhile. So does a mount that finds the disk.

## drain and activate

*drain* puts no new data on a device, also after a remount. Its files stay, and can be overwritten
in place. It keeps its copy of the metadata, and its free space does not count in *df*(1). One
device must be left that takes data, and a disk for each copy of the drained device's files.

A disk that keeps failing is drained automatically; see SICK DISKS in *platterfs*(5).

*activate* lets the device take new data again, and forgets that it kept failing.

## offline

Closes a device and goes on without it, for instance so that you can copy it with *ddrescue*(1).
Nothing is written to the device until *add* takes it in again. Meanwhile mounts need neither it nor
*-o degraded*. The command does not wait for a disk that hangs.

It refuses the only device with the metadata. Without *--force* it also refuses a device with the
only working copy of some data.

## balance

Evens out the disks, in these steps:

. It moves whole files off the devices that are over 2% fuller than the volume. Those devices take
  no files meanwhile, and keep at least half of their share. Each copy moves by itself, and never to
  the disk of another copy. The files of a directory that are not large go to one device, as long as
  that device needs more. Pinned, striped, *together* and *never_defragment* files stay.
. It makes the metadata's missing copies, and moves unpinned files off an SSD that is beside hard
  disks.
. It frees stranded room: room that data with several copies cannot use, because too few disks have
  it. That may split a file between disks. This step goes by the root directory's *copies*, or by a
  higher number if an eighth of the data has that.

## lost

Lists the files below _path_ that have data on a missing or lost device, and no other copy of it at
hand. That data gives EIO until its disk returns, or the file is deleted or truncated.

## Options

*-f*, *--force*
	With *add* and *replace*, overwrite a filesystem, a partition table or another signature,
	but never a member of this volume.

*--erase*
	With *add* and *replace*, overwrite the device even if it is a member of this volume.
	Whatever lay only on it is destroyed.

*--unverified*
	With *add*, take an outdated member back although it has the only copy of data without
	checksums. That data may now be older, or another file's.

*--ssd*, *--hdd*
	With *add* and *replace*, take the new device for an SSD, or for a hard disk, whatever its
	rotational flag says or its seeks show.

*--missing*
	With *remove* and *replace*, give the device up even if that loses files. Both say how much
	data has no other copy, and ask first if standard input is a terminal.

*-0*, *--null*
	With *lost*, end each name with NUL, and escape nothing.

# TOP

*platterfs top* [*--json*] [*--watch*] [*--totals*] [*--interval* _time_] _mount_

Shows who uses the disks. On a terminal it is a live screen. In a pipe, or with *--json*, it reports
on one interval. It wakes no disk, and does not keep the volume from being unmounted.

Disks
	Each disk's state, the shares of the time in which it was busy and seeking, its seeks and
	rates, and the requests in its queue.

Processes
	The disk time and bytes that each process caused, and below that its files and its metadata.
	The daemon's own jobs are in brackets, such as [scrub] or [checkpointer]. DISK names the
	disks that a row has ever used.

	Readahead counts, and what came from a cache does not. A delayed write is charged to the
	file's last writer, and a commit to whoever made the oldest change in it. The daemon keeps
	1,024 rows: the most recent and the most costly.

WOKEN BY
	The process, operation and file of each disk's last 8 wake-ups. A wake-up is a spin-up, or a
	command after ten idle seconds. [outside] is a program that used the drive directly. For an
	operation on a name, such as mkdir, the file is the directory.

KEPT AWAKE BY
	What has come back again and again since the last spin-up.

Paths start at the volume's root. A file is shown by its inode number while its name would have to
be read from a sleeping disk. Ordinary users see the names of their own processes and files only.

|[ *Key*
:< *Effect*
|  q
:  Quit
|  t
:  Switch between the last interval and the totals
|  s
:  Sort by disk time or by bytes
|  f, w
:  Show every file, or every wake-up
|  arrows
:  Scroll

*-d*, *--interval* _time_
	The time between samples, from 0.1 seconds. The default is one second.

*--totals*
	Show the time since the mount, or since *stat --reset*.

*-w*, *--watch*
	Print a report for each interval, until interrupted.

# STAT

*platterfs stat* [*--json*] [*--watch*] [*--reset*] _mount_

Shows what has happened since the mount or the last *--reset*. One sentence says what bounds the
load: not the disk, if that is busy for less than half of the time; otherwise seeks or the platter's
rate, whichever takes longer.

For each disk and queue it shows the depth, the rate, and the percentiles and a histogram of the
waits from a request's arrival to its completion. It also shows seeks and their time, cache hits,
bad blocks and the busiest files.

*-w*, *--watch*
	Show the figures of each second, until interrupted. Use it while a job runs.

*--reset*
	Print the figures, and then count anew from zero, for *top --totals* too. The error counts
	of *status* stay. This is for root and the user who mounted the volume.

## Readahead

*stat* shows how much readahead was used and wasted, for each pattern that the daemon has followed:

|[ *Pattern*
:< *What was read*
|  stream, backward
:  A file in order, or in reverse
|  stride
:  Pieces at a steady distance
|  rows
:  The members of a stripe group in turn
|  series
:  A directory's large files, one after another
|  neighbours
:  Small files that lie near each other
|  prefetch
:  What *platterfs prefetch* asked for
|  other
:  Blocks that complete a checksum, or are to be moved

## How to read the estimates

Longest stall
	The most processor time for which one piece of work has kept all other requests waiting. It
	should stay under 50 ms.

Time spent seeking
	The time that the drive worked, less what its transfers took, so it includes waiting for the
	platter. On the simulated drives it is within 15% of the truth for most loads, or within
	25 ms where there are only a few seeks.

	Two things cannot be timed from outside a drive, and the drive's model stands in for them:

	- How far the drive reads ahead before it seeks. Files that all have the same length can come
	  out a fifth too high, and a run of under twenty seeks two fifths.
	- The seeks with which an idle drive empties a journal of short writes. They are added at the
	  next command, and only once a burst of scattered writes has shown the journal. Until then
	  such writes can come out two thirds too low.

	On an overloaded machine the estimate includes some of the host's delays.

Energy
	An estimate for a laptop drive: 2.3 W when busy, 1.25 W when idle, 0.8 W asleep, and 4.5 W
	for the 4 seconds of each spin-up. The daemon's processor time counts 10 W. SLEEP in
	*platterfs*(5) says how the daemon knows of sleep and spin-ups.

# LAYOUT

*platterfs layout* [*--recursive*] [*--json*] _path_... [_name_=_value_...]

Shows the settings of each file or directory, or changes them. LAYOUT ATTRIBUTES in *platterfs*(5)
describes each setting.

```
platterfs layout photos copies=2
platterfs layout columns layout=striped stripe_unit=937K
```

A directory passes its settings on to what is created in it. Existing data moves only when you run
*defrag*. The exception is *copies*, which reaches the files below a directory in the background.
When you lower it, the command names the directories below that lose copies too.

Either all the settings given are changed, or none. They may stand before or after the paths, so
write ./_name_ for a file that is named like a setting.

*-r*, *--recursive*
	Also show or change everything below each directory, whatever it was given before. Where
	this changes *copies*, the file follows its directory's number again from then on.

# STRIPE

*platterfs stripe* *--unit* _size_ [*--size* _size_] [*--dry-run* [*--json*]] _file_...++
*platterfs stripe* *--suggest* [*--apply*] [*--json*] _directory_

Makes 2 to 4096 files a *stripe group*: on the disk, one unit of each file follows a unit of the
file before it, in the order given. A program that reads the files in turn then reads the disk
straight through.

```
platterfs stripe --unit 937K --size 1G a b
```

Stripe only files that are read together. One of N members, read alone, gets as little as 1/N of the
disk's rate.

Missing files are created, with a note. Files that hold data, or are in another group, are moved as
*defrag* moves them; after an interruption the same command goes on. Members may differ in length,
grow, and be deleted.

On a volume of several disks the members go to different disks first, and take turns only where they
share one. Each copy is striped by itself.

*-u*, *--unit* _size_
	How much of each file the program reads at a time, up to 1G. It is rounded up to whole
	blocks of 4K.

*-s*, *--size* _size_
	Preallocate each file to this size, as *fallocate*(1) does. No file is shortened.

*-n*, *--dry-run*
	Change nothing, and estimate the cost and the gain: how much data would move, how long that
	takes on idle disks, and the time to read all the files in turn, and the first alone, before
	and after.

*--suggest*
	List the files below _directory_ that recent reads would have found faster in another
	layout, with the same read times. The advice is *stripe* for files that are read in turn,
	*separate* if each could have a disk of its own, and *contiguous* for a group whose members
	are read one at a time.

	It judges as the volume does by itself (see LEARNING in *platterfs*(5)), so it withholds a
	move that gains little or would slow other recent reads. But one run is evidence enough, and
	it also judges the groups that users made.

*--apply*
	Carry the suggestions out.

# UNSTRIPE

*platterfs unstripe* _path_...

Takes the files, and those below the directories, out of their stripe groups, and defragments them.
It also undoes the interleaving of one file's sections. The volume does not stripe these files again
by itself. A directory keeps its settings.

# PREFETCH

*platterfs prefetch* [*--timeout* _time_] [*--dry-run*] [*-0*] [_path_...]

Reads files, trees or ranges into the daemon's cache in the order of the disk, so that a program
finds them there. Without a _path_, or for *-*, it reads a list from standard input. You can
prefetch what you may read, on one volume at a time.

How to use it depends on whether the data fits in the *window*. That is two thirds of the mount's
*cache*, divided among the prefetches that run.

If it fits, run *prefetch* first
	It reads everything in one sweep and ends. The data stays as any cached data does, and the
	program may read in any order. The program may also start at once.

```
platterfs prefetch photos/2024 && make-thumbnails photos/2024
```

If it does not fit, run *prefetch* beside the program
	The program must then read in the list's order; a tree has the order of *find*(1).
	*prefetch* keeps a window ahead of it, and sorts half a window at a time, so a larger cache
	gains more. The program may have several workers that are up to half a window apart, and may
	skip up to two windows at a time.

```
platterfs prefetch <epoch.txt & ./train epoch.txt
```

*-t*, *--timeout* _time_
	Stop once the window is full and nobody has read from it for this long. That is no error.
	The default is 2 minutes. With 0 the command reads what fits, and ends.

*-n*, *--dry-run*
	Print the path, offset and length of each range, and read nothing.

*-0*, *--null*
	The list holds only paths, each ended by NUL and taken as it is.

## The list

Each line is a path, or a path, an offset and a length:

```
images/0042.jpg
table.db 1638400 8K
```

- Tabs, commas, semicolons, bars or spaces separate the fields, which may be quoted. The numbers are
  sizes. A range ends with its file at the latest.
- Empty lines, lines that begin with #, and a title at the top are skipped. So are directories and
  special files, so the output of *find* will do.
- In a table that is not separated by spaces, a heading may name the columns *path*, *offset*, and
  *length* or *end*, in any order and among others.

## Other readers

Once a program has kept to the list's order, each of its reads waits for the sweep, for up to 2
seconds. Other reads go first, as always. Under *ionice -c3* a prefetch uses only idle time, and no
read waits for it.

A user's prefetch follows only that user's reads, and root's follows everybody's. *prefetch* cannot
see the kernel's own cache, so it reads again what is there.

A program can also call *posix_fadvise*(2) with POSIX_FADV_WILLNEED. The kernel then sends up to 512
reads at a time. When a thread has more than four under way, the daemon sorts them, and lets other
threads' short reads go first.

# LEARNED

*platterfs learned* [*--json*] _mount_

Shows the last 64 moves that the volume made by itself, oldest first: what it moved, for which
reads, and how far it has got. See LEARNING in *platterfs*(5).

Each move has the time of those reads before and after, as predicted and as measured. The prediction
is the disks' time. The measurement is how long the readers waited, which is less if they compute
between reads.

Then it lists up to 16 moves that recent reads suggest, and why each was not made. For that it
studies the history anew, which may read metadata for some seconds.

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

# FRAG

*platterfs frag* [*--verbose*] [*--json*] _path_...++
*platterfs frag* *--physical-order* [*-0*] _path_...

Shows what fragmentation costs: each file's fragments against the fewest possible, and the time to
read it now and after *defrag*. It lists the files named and the 20 worst of a tree, worst first. A
file with several copies has the figures of its worst copy. For a directory it adds a histogram of
each disk's free space.

*-v*, *--verbose*
	List every file, the runs of the files named, and the free space.

*--physical-order*
	Only list the names, in the order of their place on the disk, quoted for *tar -T*. Links,
	special files and empty directories come first.

*-0*, *--null*
	End each of those names with NUL, and do not quote it.

```
platterfs frag --physical-order -0 photos | tar -cf photos.tar --null -T -
```

## What needs defragmenting

- A file, if that would save 2% of its read time, if its fragments average under 32 MiB, or if it is
  on the wrong disk. A gap that stands for a hole is no fragmentation.
- A copy that is split over disks, if one disk could hold it all.
- A stripe group, which is judged by reading its members in turn; also if the room of deleted or
  short members costs over 10%.
- The small files of a tree, which are *scattered* if packing them would save a third of the time to
  read them in the directories' order. Only files that you may move count, and none that the volume
  has packed for a program.

*filefrag*(8) works too, for root, on a volume of one block device below 8 TiB. It counts every run,
so it takes a striped file for a fragmented one.

# DEFRAG

*platterfs defrag* [*--compact*] [*--dry-run*] [*--time-limit* _time_] [*--json*] _path_...

Defragments the files, and those below the directories, worst first, and prints their figures before
and after. It packs scattered small files in the directories' order. It works at idle priority,
which on an idle disk is full speed. Nothing to do is success.

It is safe at any time. Files may be open, mapped and changing. Inode numbers, times and holes stay
as they are, and groups stay striped. A power cut or Ctrl-C harms nothing, and the next run goes on.

A file that is larger than any free run is improved as far as the runs allow. The files' first copy
is repaired, and then the next, each on a disk of its own. *device=* pins the first copy. If another
copy is on that disk already, the two change roles and nothing moves.

*-n*, *--dry-run*
	Move nothing, and show what there is to gain. With *--compact*, show the free space as it
	is.

*-t*, *--time-limit* _time_
	Start no further move after so long. The moves under way are finished first, which takes
	some seconds, and longer on a busy disk.

*--compact*
	Instead, gather the free space of each disk into one run, by packing the files towards the
	outer tracks. This may move nearly all data. The files that move come out in one piece, but
	if you stop it early, some may be in more pieces than before until it runs again.

	Metadata, damaged blocks, and files with *never_defragment=on* or *zone=inner* stay, and may
	split the run.

# MAP

*platterfs map* [*--zoom*] [*--svg* _file_] _path_...

Draws each disk of the volume from its outer tracks to its inner: files, stripe groups, metadata and
free space. If _path_ is a file, the blocks of all its copies are marked.

Several paths must be files of one volume. Each gets a colour and a letter, and its name in the
legend of each disk where it has blocks. All other files are grey. Striped files alternate at any
scale, since files that share a cell take turns, and contiguous files are solid. Letters repeat
after 64 files, and colours after 127.

*-z*, *--zoom*
	Draw only the stretches of each disk that hold data, or that hold the files named. Dots
	stand for what is left out. The legend then counts only what is drawn.

*--svg* _file_
	Write a picture with a legend instead. *-* is standard output. A file that is neither empty
	nor an SVG picture is not overwritten.

# TUNE

*platterfs tune* [*--calibrate*] [*--json*] _mount_ [_key_=_value_...]

Shows the options that can change while mounted, and the drives' figures. With _key_=_value_ it
changes options until unmount: all those given, or none. Spaces or commas separate them.
*platterfs*(5) lists the keys under MOUNT OPTIONS.

```
platterfs tune /data cache=25% spindown=10m
```

*trace*=_file_ starts a trace like that of the mount option, and *trace=off* ends it. The file must
not exist yet, and must lie on another filesystem. The daemon creates it, readable by its owner
alone.

*--calibrate*
	Measure each drive's rate, revolution and seek times, and keep them on the volume. That
	reads for a few seconds, and the disks should be idle. A device that shows no seek time gets
	a typical hard disk's figures, and an SSD only its rates.

# CANCEL

*platterfs cancel* _mount_ _job_

Stops the job that *status* lists under that number, and waits until it has stopped. A disk that was
being removed takes new data again. Users may cancel their own jobs. Root and the user who mounted
the volume may cancel any.

# LABEL

*platterfs label* [*--new-uuid*] _mount_ [_name_]

Prints the volume's label, or sets it to _name_, of up to 63 bytes. An empty _name_ removes it. udev
is told, so _/dev/disk/by-label_ follows, but change *LABEL=* in _/etc/fstab_ yourself. If the power
fails meanwhile, run the command again.

*--new-uuid*
	Give the volume a random UUID and print it, so that a clone and its original can be told
	apart. All members must be there. Change *UUID=* in _/etc/fstab_.

# GROW

*platterfs grow* _mount_

Takes in the new space of each partition or image that has become larger at its end. Enlarge the
partition first; a loop device also needs *losetup --set-capacity*. After a power cut a device has
its old size or its new one, and *grow* can run again. A volume cannot shrink, except by *device
remove*.

# DUMP

*platterfs dump* [_option_...] _device_...

Prints the labels and checkpoints of a volume that is not mounted; see *platterfs-format*(5). The
output is for people, and may change.

*--nodes*
	Also list the nodes of the tree.

*--items*
	Also list every item, with the log applied.

*--inode* _number_
	Also list the items of that inode alone.

*--log*
	Also list the changes in the log.

# JOBS

*defrag*, *stripe*, *unstripe*, *scrub*, and *device remove*, *replace* and *balance* run as a job
in the daemon. The command only watches the job, and *status* lists it.

|[ *After*
:< *device jobs*
:< *Other jobs*
|  Logging out, or SIGKILL
:  Go on
:  Go on
|  SIGTERM
:  Go on
:  Stop
|  Ctrl-C, or *cancel*
:  Stop
:  Stop
|  An unmount, a read-only remount or a crash
:  Resume when the volume is writable
:  Stop

Stopping a job harms nothing, and the same command goes on later. A command whose job was stopped by
somebody else exits with 1.

To watch a running job again, repeat its command. The new *--time-limit*, or the lack of one, then
applies. The system log says how an unwatched job ended, and when a *device* job resumes, which it
does under a new number.

One job moves up to 2048 files. So if the command is gone, a large tree is done only as far as the
current job reaches. An ordinary user runs four jobs of a kind at a time, and further commands wait.

# HEALTH CHECKS

The package turns on two timers, which look after every volume that root has mounted. After *meson
install*, enable them yourself.

*platterfs-health.timer*
	Runs *status* every hour, which wakes no disk. It also reports a volume of _/etc/fstab_ that
	should be mounted and is not. Its service fails while there is a problem.

*platterfs-scrub.timer*
	Each night, on mains power, scrubs the volumes whose last whole scrub is 30 days old, and
	then runs *status* on them. A scrub that was stopped goes on the next night.

Problems and warnings go to the journal. A new one is also sent by *sendmail*(8) and to a hook. A
problem is sent again each day. A warning is sent again only after two weeks without it.
_/etc/default/platterfs_ may set:

*MAILTO*=_address_
	The default is root. Empty means no mail.

*HOOK*=_program_
	The program gets the mount point and "problem" or "warning" as arguments, and the text on
	standard input. If neither the hook nor the mail succeeds, the next check tries again.

There are also timers for a single volume, which are off until you enable them:

*platterfs-defrag@*_mount_*.timer*
	Defragments each week.

*platterfs-scrub@*_mount_*.timer*
	Scrubs each month.

*platterfs-status@*_mount_*.timer*
	Checks each hour. Its service fails unless the volume is mounted and healthy, so it can
	start an *OnFailure=* unit.

*platterfs-scrub.timer* skips a volume whose own scrub timer is enabled or masked. So to have no
scrubs of one volume:

```
systemctl mask platterfs-scrub@"$(systemd-escape --path /data)".timer
```

# PERMISSIONS

- Whoever owns a file or can read it may see where it lies.
- The owner of a file may stripe it, set its layout and defragment it.
- Changes to the whole volume are for root and the user who mounted it.
- No report shows other users the names of files that they could not list.

Root means user 0 with CAP_SYS_ADMIN, in the daemon's user and PID namespaces or a PID namespace
below. So root in a container is usually an ordinary user here.

Ordinary users change nothing through a read-only bind mount, or from a PID namespace that the
daemon cannot see. Through a bind mount of a folder they stripe and defragment only what lies up to
256 levels below that folder.

# FILE NAMES

In text, a backslash in a name is doubled. \\xNN stands for each byte that is not UTF-8, or that
belongs to a control character or to a character that hides or reorders text, such as U+202E. For
names in JSON, see *platterfs-json*(5).

# EXIT STATUS

|[ 0
:< Success, also when there was nothing to do or the time limit ended a job.
|  1
:  A failure, named on standard error. Other paths were still handled.
|  2
:  A wrong command line.
|  3
:  *status* found a problem, *scrub* found damage, *protect* or *device replace* could not finish, *device replace* gave up blocks, or *undo* could not restore everything.
|  130
:  A signal stopped a job.

# ENVIRONMENT

*NO_COLOR*
	If set, *map* uses no colours.

# SEE ALSO

*platterfs-guide*(7), *platterfs*(5), *platterfs-json*(5), *mount.platterfs*(8),
*mkfs.platterfs*(8), *fsck.platterfs*(8), *platterfs-bench*(1)
