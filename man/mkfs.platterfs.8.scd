mkfs.platterfs(8)

# NAME

mkfs.platterfs - make a platterfs volume

# SYNOPSIS

*mkfs.platterfs* [*-f*] [*-L* _LABEL_] [*--size* _SIZE_] [*--copies* _N_] [*--keep* _TIME_] _DEVICE_|_IMAGE_...

# DESCRIPTION

Makes one empty volume of up to 64 partitions, disks or image files, each of
64 MiB to 1 PiB. They may differ in size and speed. Two of them hold the
metadata, or three with *--copies 3*: SSDs if there are any, and else the first that do
not share a drive. The root directory belongs to the user who runs the
command.

The metadata starts with at most 512 MiB for each copy, and grows and shrinks with
its use. Large files need up to 0.2% of their size for each copy. So the first
devices set no limit to how far the volume can grow.

Every device is checked before any is written. One that is mounted or otherwise
in use is always refused, and so is a host-managed shingled (SMR) disk. One that holds a filesystem, a partition table or any
other signature is refused without *-f*. A partition that is not aligned to 4 KiB
gets a warning, since most disks write slowly to it. So does a USB drive whose write
cache cannot be flushed; see GUARANTEES in *platterfs*(5).

Each device becomes a hard disk or an SSD of the volume, by the kernel's rotational
flag, and a line says which. One that is flagged as an SSD but shows the seeks of a hard
disk, as under bcache or Xen, is a hard disk. Images, and loop devices over them, are hard disks
wherever they lie. An SSD is discarded whole. See AN SSD in *platterfs*(5).

Each hard disk is measured by a short read-only calibration, from which the
scheduler learns its rate and seek times. A device that shows no seek time, such
as an image, gets those of a typical hard disk. So does one whose figures no drive could
give, as on a busy host; *platterfs tune --calibrate* measures again.

Old data on a hard disk is not erased, but no file of the new volume can show it.

*blkid*(8) does not know platterfs, so each device poses as an external ext journal,
of the type *jbd*. Other formatting programs therefore ask or refuse, and *wipefs*(8)
can erase it; *fsck.platterfs*(8) undoes both. *mount*(8) and *fsck*(8) need
*-t platterfs* or a line in _/etc/fstab_.

*mkfs -t platterfs* runs this program.

# OPTIONS

*-f*, *--force*
	Erase the signatures that the devices hold, and go on.

*-L*, *--label* _LABEL_
	Name the volume, in up to 63 bytes.

*--size* _SIZE_
	Use only the first _SIZE_ bytes of each device. An image that is missing
	is created, and a shorter one is extended; both stay sparse. *platterfs
	grow* takes in the rest later. Sizes are written as in *platterfs*(5).

*--copies* _N_
	Keep file data on _N_ disks: 1, the default, 2 or 3. This is the *copies* setting
	of the root directory; see COPIES in *platterfs*(5).

*--keep* _TIME_
	Keep what is deleted for so long, such as 7d, so that *platterfs undo* can bring it
	back. This is the *keep* setting of the root directory; see UNDO in *platterfs*(5).

*--ssd* _DEVICE_, *--hdd* _DEVICE_
	Take that one of the devices for an SSD, or for a hard disk, whatever its flag
	says. USB bridges and virtual disks often have it wrong. Both may be repeated.

*-q*, *--quiet*
	Print only errors.

*-h*, *--help*
	Show a summary of the options.

*-V*, *--version*
	Show the version.

# EXIT STATUS

0 if the volume was made, 1 if it was not, 2 for a wrong command line.

# EXAMPLES

```
mkfs.platterfs -L archive /dev/sdb1
mkfs.platterfs --copies 2 /dev/sdb1 /dev/sdc1 /dev/sdd1
mkfs.platterfs --size 10G trial.img
```

# SEE ALSO

*platterfs-guide*(7), *platterfs*(1), *platterfs*(5), *fsck.platterfs*(8), *mount.platterfs*(8)
