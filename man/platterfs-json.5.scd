platterfs-json(5)

# NAME

platterfs-json - the fields that platterfs prints with --json

# DESCRIPTION

With *--json*, a command of *platterfs*(1) prints one object. With *--watch* it prints one object a
line.

Sizes are in bytes, and points in time are seconds since 1970. A *device* is a member's number, and
*name* is its path.

A file's name is always under *path*. If that is UTF-8 it stands as it is. Any other is escaped as
FILE NAMES in *platterfs*(1) describes, and has *path_escaped* beside it.

The paths of *stat*, *top* and *learned* differ. They are always escaped, start at the volume's
root, and are null for another user's file.

# STATUS

## The volume

*healthy*
	False if there is a problem.

*advice*, *warnings*
	What to do, as sentences; and the sentences that *--quiet* prints.

*version*
	The daemon's release.

*read_only*, *read_only_because*
	The second is null unless the mount itself chose to be read-only.

*dormant*
	The mount writes nothing until something changes; see *mount.platterfs*(8).

*stopped*
	An error has stopped the volume.

*nearly_full*, *size_bytes*, *available_bytes*
	The warning, and the figures that it goes by.

*metadata_damaged*, *metadata_lacks_copies*
	The problems of the metadata.

*metadata_disks*, *metadata_disks_wanted*
	How many disks hold a working copy of the metadata, and how many should.

*kept*
	For undo: *in_use* says that *keep* has been set somewhere. *files* and *bytes* are what is
	kept, with all copies, and *oldest* is how far back that reaches, or null.

## Files that are not safe

*damaged_files*, *unavailable_files*
	The files that are damaged, and those that wait for a disk. Each has *inode*, *path*,
	*bytes* (at most so many are damaged), *device* (null if the data never got to one) and the
	time when it was *found*.

*more_damaged_files*
	There are more than are listed.

*damaged_count*, *lost_count*, *lost_bytes*
	All damaged files; those of them that lost data with a disk that was given up; and how much
	they lost.

*unavailable_count*, *unavailable_bytes*
	All that waits for a disk.

*counted*, *counting*
	These totals are whole; a count is under way.

*copies*
	*missing_bytes* of copies are lacking, which includes those on a disk that is away.
	*pending_files* wait for their copies to change; that includes files with a copy too many,
	and directories whose number is on its way down. *working* says that the daemon is at it.

	*one_copy_bytes* of *data_bytes* had one copy at the time *counted_at*. These three are null
	until counted.

## Scrubs and jobs

*last_scrub*, *current_scrub*
	Null, or the time when it *ended* or *began*, with *read_bytes*, *damaged_bytes*,
	*unverified_bytes* and *metadata_damage*.

*scrubbing*
	A scrub is running.

*scrub_overdue*
	The warning. It goes by the last scrub, or else by the time when the volume was *created*.

*jobs*
	Each has its number as *job*, and *kind*: "defrag", "pack", "compact", "scrub", "remove" or
	"balance". It also has *device* (or null), *user* (null for root and the user who mounted
	the volume), *awaits_room*, and in bytes *done*, *total* and *moved*.

## Disks

Each of *devices* has the fields of DEVICE LIST, and:

*vanished*, *idle_seconds*
	The disk left the system while it was idle; how long it has been idle.

*smart*
	A row for each *drive* that answered, with *predicts_failure*, *reallocated_sectors*,
	*pending_sectors* and *temperature_celsius*. What a drive does not tell is null.

# DEVICE LIST

Each of *devices* has:

*device*, *uuid*, *name*, *last_path*, *serial*
	*name* is null if the disk is absent. The last two are null if unknown.

*state*, *class*
	The words that *device list* shows.

*metadata*, *data*
	What it holds. *data* is false for an SSD beside hard disks that holds none.

*size*, *used*, *free*, *bad_bytes*
	Bad bytes are not used again.

*defect*, *catching_up*
	Null, "outdated" or "read-only"; and whether it is being checked after it was outdated.

*asleep*, *stalled*, *failing*
	It has spun down; it is not answering now; it keeps failing, and is spared.

*read_errors*, *write_errors*, *checksum_errors*, *slow_commands*
	The errors are counted across mounts, and the slow commands for this mount.

*slow_lately*
	A command has been slow in the last day.

*ignores_flushes*
	Its write cache cannot be flushed.

*catalogue*
	"current", "behind", "none", or "needless" for a disk with the metadata.

*catalogue_time*, *catalogue_error*
	When the catalogue was written, and why it cannot be. Either may be null.

*catalogue_lacks_data*
	The catalogue is behind in more than names.

*catalogue_in_use*
	This mount reads it in place of the metadata.

# DEVICE LOST

Each of *files* has *path*, *inode* and *lost_bytes*.

# USAGE

*path*, *device*
	What was asked for. *device* is null without *--device*.

*total*
	*files*, *stored_bytes* (all copies) and *data_bytes*. The last is the sum of
	*one_copy_bytes*, *two_copies_bytes*, *three_copies_bytes* and *unreadable_bytes*.
	*lacking_bytes* of copies were asked for and are missing, and *pending_bytes* are not
	written yet.

*folders*
	The same for each subfolder, with its name as *path*. "." stands for the files that are in
	none.

*devices*
	Each has *device*, *name*, *state* and *size*; the *files* and *bytes* that it holds;
	*only_here_files* and *only_here_bytes*, which no other working disk has; and on an SSD
	*cached_bytes*.

*left_out*
	How many files and directories you may not read.

*kept*
	The *files* and *bytes* that are kept for undo below the path, on all disks.

# UNDO

*path*
	What was asked for.

*entries*
	Each has *path*, *event*, *type* (file, directory, symlink, special or null), *size* and
	*owner*. With *--to* or *--purge* they are only the problems, unless you give *-n* or *-v*.

With *--list* and *--purge*:

*event*
	*removed*, *replaced*, *renamed* or *truncated*; or *undone* for what an undo has removed.

*time*, *uid*, *expires*, *to*
	Of each entry: when it went; who did it, or null; when it goes for good at the latest; and
	the argument of *--to* for the last instant before.

*files*, *bytes*
	What only these entries keep, with all copies.

*refused*
	How many entries you may see but not purge.

With *--to*:

*event*
	*restored* or *displaced*; or a problem: *forgotten*, *damaged*, or *failed* with an *error*.

*time*, *before*
	The time that was asked for, and the argument of *--to* that takes this undo back.

*restored*, *displaced*, *refused*, *complete*
	How many names came back, were removed, or were beyond your rights; and whether all is as it
	was.

# SCRUB

*complete*
	The scrub has reached its end.

*files*
	The damaged files. Each has *inode*, *path* (null if it has no name) and *ranges*. A file
	with further hard links has *other_links*, each with a *path*.

	A range has *offset*, *length*, *device* and *cause*: "checksum", "unreadable", "missing",
	"metadata", or "earlier" if it was found before this run.

*bad_copies*
	Like *files*, for the ranges that have a good copy elsewhere. Each range also has *healed*.

*unverified*
	The files with blocks that had no checksum. Each has *inode*, *path* and *ranges*. A range
	has *offset*, *length*, *protected* (it has a checksum now), and *copies_differ* if they do.

*metadata*
	Damage to the metadata. Each row has *what*, *device*, *physical* and *healed*.

The counts are of this run, and *resumed_bytes* were read before it:

*data_bytes*, *metadata_bytes*
	Were read.

*damaged_bytes*
	Of file data are damaged.

*healed_bytes*, *unhealed_bytes*
	Of bad copies were written anew, or stay bad.

*protected_bytes*, *unprotected_bytes*
	Had no checksum, and got one or still have none.

*released_bytes*
	Of retired blocks passed their test.

# TOP

*seconds*
	The length of the interval.

*devices*
	Each has *device*, *name*, *asleep*, *spin_ups*, *busy* and *seeking* (shares from 0 to 1),
	*seeks_per_second*, *read_bytes_per_second*, *written_bytes_per_second*, *queue*, and the
	two lists below.

*woken_by*
	The latest first. A row names a process and a file as below, and has *operation*,
	*seconds_ago*, *spun_up* and *rest_seconds*.

*kept_awake_by*
	The most frequent first. A row names a process and a file, and has *operation*,
	*seconds_ago*, *visits* (at most one a second) and *every_seconds*.

*processes*
	Each is named by *pid*, *uid* and *command*, which are null for another user's process, or
	else by *job*. It has *disk_seconds*, *bytes_read*, *bytes_written* and *devices*. So have
	its *metadata*, which may be null, and each of its *files*.

	A file is named by *inode* and *path*. The path is null if the file is deleted, or while it
	has *path_pending*.

# STAT

*devices*
	Each has *device*, *name*, the *seconds* counted, *estimated_joules*, and *bound_by*:
	"seeks", "platter" or "other".

	Its counters are *reads*, *writes*, *flushes*, *errors* and *slow_commands*; *bytes_read*,
	*bytes_written* and *bytes_discarded*; *seeks* and their distance as *seek_bytes*; *wakeups*
	and *spin_ups*; and in nanoseconds *busy_ns*, *seek_ns* and *asleep_ns*.

	Its *queues* are *short*, *long* and *idle*. Each has *depth*, *requests*, *bytes*,
	*requests_per_second*, *bytes_per_second*, *latency_ms* (with *p50*, *p95* and *p99*), and
	the histogram *waits*, whose rows have *up_to_ms* and *requests*.

*processor*
	The daemon's *seconds*, *estimated_joules* and *longest_stall_seconds*.

*cache*
	Its *size*, and how much is *cached*, *dirty* and read *ahead*.

*data*
	Counts of blocks of 4K. Reads met *cache_hits*, *readahead_hits* or *cache_misses*.
	Readahead has *readahead_fetched*, *readahead_used* and *readahead_wasted*. Trouble shows as
	*checksum_errors*, *read_errors*, *write_errors*, *blocks_rescued* (read from another copy),
	*blocks_healed* and *copies_missed*. Background work has *blocks_moved*, *blocks_copied*,
	*spares_made* and *spares_dropped*.

	Three count other things: *inline_syncs* carried their data in the log, *reads_diverted* went to
	another copy because a disk was late or kept failing, and *chunks_checked* of 128 KiB were
	verified by their summary.

*patterns*
	The three counts of readahead for each of *stream*, *backward*, *stride*, *rows*, *series*,
	*neighbours*, *prefetch* and *other*.

*metadata*
	Counts of *transactions*, log *frames*, *checkpoints*, *node_reads*, *node_writes*,
	*node_errors* and *nodes_healed*.

*busiest_files*
	Each has *path*, *bytes_read* and *bytes_written*.

# LAYOUT

The settings of LAYOUT ATTRIBUTES in *platterfs*(5), as one object of strings. With several paths or
*--recursive* it prints a list of such objects, each with *path*.

# STRIPE

With *--suggest*:

*applied*
	The suggestions were carried out.

*suggestions*
	Each has *advice*, *files* and *stripe_unit*. *together_seconds* and
	*together_seconds_after* are the times to read all the files in turn, and *alone_seconds*
	and *alone_seconds_after* those to read one.

With *--dry-run* it prints *stripe_unit* and those four times, and *move_bytes*, *move_seconds*,
*created* (how many files) and *fits* (there is room).

# LEARNED

*learning*
	The volume may move files now.

*moved_today*, *daily_limit*
	In bytes.

*moves*
	Each has *time*, *files* (how many), *first_path*, *stripe_unit*, and *action*: "stripe",
	"separate", "interleave", "unstripe", "pack" or "defragment". *undoes* says that it takes
	back a move that did harm.

	Its progress is *moved* of *total* bytes, *finished*, and *state*: "under_way", "abandoned",
	"on_trial" or "done"; after harm "to_undo", "undone", or "harmful" if there is no way back.

	The reads had so many *occurrences*, and *runs_after* the move. Their predicted times are
	*read_seconds* and *read_seconds_after*. Their measured times are *measured_seconds* and
	*measured_seconds_after*, or null if unknown.

*not_moved*
	Each has *action*, *files*, *first_path* and *reason*. It also has *read_seconds*,
	*read_seconds_after* and *move_seconds*, which may be null.

# FRAG

*files*
	Each has *path*, *size*, *allocated*, *fragments*, *best_fragments*, *read_seconds*,
	*repaired_read_seconds* and *needs_defrag*. *copy* says which copy these figures are of,
	counting from 0. *group* and *stripe_unit* are null unless the file is striped.

	With *--verbose* a file also has *runs*, by copy and in file order. A run has *copy*,
	*device*, *logical*, *physical* and *length*. Copy 3 is the spare on an SSD.

*total*
	The sums of those figures, and the counts *files* and *files_needing_defrag*.

*scattered*
	The small files that are worth packing: *files*, *allocated*, *read_seconds* and
	*repaired_read_seconds*.

*devices*
	Each has *device*, *name*, *size*, *free*, *free_runs*, *largest_free_run*, and a
	*histogram* whose rows have *at_least*, *runs* and *bytes*.

# DEFRAG

*dry_run*, *moved*, *stopped*
	*moved* is in bytes. *stopped* is null, "time_limit" or "signal".

*examined*, *skipped_never_defragment*, *skipped_not_owned*
	Counts of files.

*before*, *after*
	Each has *fragments* and *read_seconds*.

*files*
	Each has *path*, *size*, *before* and *after*.

*scattered*
	As in FRAG.

With *--compact* there are only the first three, and *devices*. Each device has a *before* and an
*after*, which are like a device of FRAG.

# TUNE

*options*
	The mount options that can change, by their names in *platterfs*(5).

*devices*
	Each has *device*, *name*, *calibrated* (its figures were measured),
	*outer_bytes_per_second*, *inner_bytes_per_second*, *revolution_ms*, *average_seek_ms* and
	*slice*.

*trace*
	The file, or "on" for ordinary users, or null.

# SEE ALSO

*platterfs*(1)
