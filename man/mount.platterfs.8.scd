mount.platterfs(8)

# NAME

mount.platterfs - mount a platterfs volume

# SYNOPSIS

*mount -t platterfs* [*-o* _OPTIONS_] _DEVICE_|_IMAGE_ _DIR_

*mount.platterfs* _DEVICE_|_IMAGE_ _DIR_ [*-sfnv*] [*-o* _OPTIONS_]

# DESCRIPTION

Mounts the volume, after recovering it if it was not unmounted in order, and
returns when the mount is usable. A daemon stays behind to serve it, and logs to
syslog under the name *platterfs*. The mount options are in *platterfs*(5).

After 20 log lines of one kind, one more is written every 10 seconds, with a count
of those that were left out. *platterfs status* has the totals.

A volume can be mounted only once at a time, even read-only, and an image counts
as mounted while a loop device over it is. A second mount is refused before
anything is written. Naming another member of a pool that is mounted on _DIR_ already
succeeds and changes nothing, for the sake of *mount -a*.

Mounted by root, the volume serves every user under the usual permission rules.
The kernel then spares the daemon when memory runs out, if root has
CAP_SYS_RESOURCE.

An ordinary user can mount an image, or a device that they may write to, on a
directory of their own. That mount serves only them and is *nosuid,nodev*;
*fusermount3 -u* ends it.

# FINDING THE MEMBERS

Name any one member, or *LABEL=*_NAME_ or *UUID=*_UUID_. While members are missing,
it reads the label of every block device, which wakes sleeping disks, all at once. Images are
looked for beside the one that was named, and where they were at the last mount.
Nothing is locked or written until the members are known. Naming them all with
*-o device=* spares the search.

It waits for disks that appear late: 30 seconds in the first five minutes after
boot, 5 seconds later on, and not at all when an image was named. *-o
device_wait=* sets another time. Then it names each missing disk by the path and
serial number that it had at the last writable mount.

If it finds two disks that claim to be the same member, as after cloning one, it
refuses and names both. Detach one, or name all the members that are meant.

A named disk that is absent, unreadable or hung counts as a missing member. With *-o degraded*
and *device=*, no other disks are looked for, then or later; that is how to leave out a
disk that is still connected. With *-o degraded,ro*, disks that were written without the
named one are passed over.

# WITHOUT A MEMBER

If the metadata and every file are on the disks that are here, the volume is mounted
without the others, and says so. Finding that out reads the extents of all files. Otherwise
the mount needs *-o degraded*.

An absent disk with the metadata may have gone on alone, so that these disks show the past.
That counts as ruled out if more than half of the members are here, or if the volume has
recorded the disk as left out. Otherwise, as for half of a two-disk mirror:

- If this machine mounted the volume last and saw no disk leave, if only SSDs are absent, or
  with *-o degraded*, the mount is writable but *dormant*. It writes nothing, not even access
  times, until something is changed. So a disk that was only read in another computer is taken
  back. More than half of the disks of a pool are written at once; look at those with *ro*.
- Otherwise it is read-only, and the mount and *platterfs status* say why.

If this machine has written a newer state than the disks have, the mount says so. Unless all
members are here, as in a restored backup, it is then read-only even with *degraded*.
*mount -o remount,rw* overrides that, and gives the newer state up.

A disk with the metadata may have failed, and the volume gone on without it. If it later is the
only one with the metadata, just *-o ro,degraded* mounts it beside the others. That shows the volume
as it was when the disk failed, and data that has changed since gives EIO. Copy the files off.

The machine remembers a small file for each volume and disk, in _/var/lib/platterfs_, or for
an ordinary user in _$XDG_STATE_HOME/platterfs_ (_~/.local/state/platterfs_).
*PLATTERFS_STATE_DIR* names another folder. Deleting the files only makes it forget. It knows
nothing of what other machines have written.

# RAID

A disk that is one leg of a RAID mirror, or a partition of such a disk, is refused
and passed over in the search: writing to it would put the array out of step.
Mount the array. *mdadm --assemble --run /dev/md0* _DISK_ starts one from a single leg.

If the disk left its array for good, *wipefs* _DISK_ shows the old signature. Erase
that alone, as with *wipefs --all --types linux_raid_member* _DISK_.

# UNDER SYSTEMD

systemd unmounts a filesystem when the device that it is listed with goes away. So a
pool is listed with a path outside _/dev_, such as _/proc/self/root/dev/sdb_, and
outlives any member. *umount*, *findmnt* and *mount -a* still know it by _/dev/sdb_.
A lone disk that has become a pool by *platterfs device add* is listed so from its
next mount; until then systemd unmounts the pool if that first disk goes.

A shutdown unmounts the volume before it closes any member, such as a LUKS device.
The daemon arranges that with a unit _platterfs-members-\*.target_. For members on
the network, add *\_netdev* to the line in _/etc/fstab_.

A mount that root makes in a login session outlives the session: its daemon moves to
a unit _platterfs-\*.scope_. Any other daemon stays in the control group of whoever
mounted the volume, and systemd ends it with that service or session. For a mount
that must outlive a service, use _/etc/fstab_ and *systemctl start* _DIR_, or:

```
systemd-mount --fsck=no -t platterfs /dev/sdb1 /data
```

# UNMOUNTING

When root has mounted a block device, the mount is listed as
*fuseblk.platterfs*, and *umount* returns only when everything is durable. It
does not wait with *-f* or *-l*, or while a bind mount or another mount namespace
still shows the volume.

Any other mount is listed as *fuse.platterfs*. So is one on a kernel that
forbids writing to a mounted block device. There *umount* returns at once while
the daemon finishes. The platterfs programs wait for it, so run
*fsck.platterfs -p* before you copy the image or unplug the disk.

Before Linux 6.16, *munmap*(2) does not wait for the pages that it writes back.
Unmounting an ordinary user's mount right afterwards can lose them, and the
daemon logs the file. Call *msync*(2), or *sync* _FILE_, first.

On SIGTERM, SIGINT or SIGHUP the daemon makes everything durable, however long
that takes, then takes the mount away and exits. Programs that still use it get errors.

If the daemon is killed, nothing synced is lost, but the mount stays and gives
"Transport endpoint is not connected". Close its files, unmount it and mount
again.

# REMOUNTING

*mount -o remount,*_OPTIONS_ _DIR_ switches between *ro* and *rw*, and changes
the access time rule, the generic flags and all that *platterfs tune* changes. It
needs root. *device*, *device_wait*, *degraded*, *trace* and *foreground* are ignored.

# OPTIONS

*-o*, *--options* _OPTIONS_
	Mount options, with commas between them. May be repeated.

*-r*, *--read-only*
	The same as *-o ro*.

*-s*, *--sloppy*
	Ignore unknown mount options.

*-f*, *--fake*
	Check the options, and mount nothing. To keep the daemon in the
	foreground, use *-o foreground*.

*-v*, *--verbose*
	Say what was mounted, and which process serves it.

*-n*, *-t* _TYPE_
	Ignored; *mount*(8) passes them.

*-h*, *--help*
	Show a summary of these and of the mount options.

*-V*, *--version*
	Show the version.

# EXIT STATUS

As for *mount*(8): 0 on success, 1 for a wrong command line or option, 2 for a
system error, 32 if the mount failed.

# EXAMPLES

```
mount -t platterfs /dev/sdb1 /data
mount -t platterfs -o device_wait=1m LABEL=archive /data
mount -o remount,ro /data
```

In _/etc/fstab_:

```
LABEL=archive  /data  platterfs  defaults,nofail,noatime  0  0
```

That line also serves a volume of several disks. Its last field must be 0: with any
other, systemd takes the unknown type for ext4 and runs *e2fsck*(8) at boot, which
changes nothing but reports a corrupt superblock.

# SEE ALSO

*platterfs-guide*(7), *platterfs*(1), *platterfs*(5), *fsck.platterfs*(8), *mkfs.platterfs*(8),
*mount*(8)
