/* Finding and erasing what a device held before: whatever libblkid knows, and our own label. */
#include "disk/file_private.h"
#include "format/backup.h"
#include "format/decoy.h"

#include <blkid.h>
#include <fcntl.h>
#include <unistd.h>

/* libblkid makes unaligned transfers, so O_DIRECT is off while it works. */
struct probe {
	blkid_probe blkid;
	int descriptor, flags;
};

static int probe_begin(struct probe *probe, int descriptor, int superblock_flags)
{
	*probe = (struct probe){blkid_new_probe(), descriptor, fcntl(descriptor, F_GETFL)};
	if (!probe->blkid || fcntl(descriptor, F_SETFL, probe->flags & ~O_DIRECT) < 0 ||
	    blkid_probe_set_device(probe->blkid, descriptor, 0, 0) < 0)
		return -EIO;
	blkid_probe_enable_superblocks(probe->blkid, true);
	blkid_probe_set_superblocks_flags(probe->blkid, superblock_flags | BLKID_SUBLKS_BADCSUM);
	blkid_probe_enable_partitions(probe->blkid, true);
	blkid_probe_set_partitions_flags(probe->blkid, BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
	return 0;
}

static void probe_end(struct probe *probe)
{
	blkid_free_probe(probe->blkid);
	fcntl(probe->descriptor, F_SETFL, probe->flags);
}

static const char *probe_value(const struct probe *probe, const char *name)
{
	const char *value = NULL;
	blkid_probe_lookup_value(probe->blkid, name, &value, NULL);
	return value;
}

static bool read_block(struct disk *disk, uint64_t block, void *bytes)
{
	return pread(file_of(disk)->descriptor, bytes, BLOCK_BYTES, (off_t)(block * BLOCK_BYTES)) == BLOCK_BYTES;
}

/* As label_decode, or -EIO. */
static int read_label(struct disk *disk, uint64_t block, struct label *label)
{
	_Alignas(BLOCK_BYTES) uint8_t bytes[BLOCK_BYTES];
	return read_block(disk, block, bytes) ? label_decode(label, bytes) : -EIO;
}

/* 1 if the block is a platterfs label of any version, 0 if not, or -EIO. */
static int is_our_label(struct disk *disk, uint64_t block)
{
	int result = read_label(disk, block, &(struct label){0});
	return result == -EIO ? result : result != -EMEDIUMTYPE;
}

/* Only a signature at or after `end` counts. One before that could be the contents of a file. */
static int check_raid_signature(const struct disk *disk, int descriptor, uint64_t end, const char *holder,
				struct error *error)
{
	if (lseek(descriptor, 0, SEEK_END) < (off_t)(end + BLOCK_BYTES))
		return 0;
	struct probe probe;
	int result = 0;
	if (probe_begin(&probe, descriptor, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_MAGIC) == 0 &&
	    blkid_probe_filter_superblocks_usage(probe.blkid, BLKID_FLTR_ONLYIN, BLKID_USAGE_RAID) == 0) {
		blkid_probe_enable_partitions(probe.blkid, false);
		while (result == 0 && blkid_do_probe(probe.blkid) == 0) {
			const char *offset = probe_value(&probe, "SBMAGIC_OFFSET"), *type = probe_value(&probe, "TYPE");
			if (offset && strtoull(offset, NULL, 10) >= end)
				result = error_set(
					error, -EUSERS,
					"%.200s %s one leg of a RAID array (%.40s), which would get out of step; "
					"mount the array instead, or see RAID in mount.platterfs(8)",
					disk->name, holder, type);
		}
	}
	probe_end(&probe);
	return result;
}

/* A mirror that keeps its metadata at the end shows its contents, even its partitions, on each leg. */
int file_check_not_raid_leg(struct file_disk *file, bool formatting, struct error *error)
{
	struct disk *disk = &file->disk;
	struct label label;
	if (!formatting && read_label(disk, 0, &label) < 0)
		return 0;
	int result =
		formatting ? 0 : check_raid_signature(disk, file->descriptor, label.blocks * BLOCK_BYTES, "is", error);
	uint64_t start = system_partition_start(file->disk.number);
	dev_t whole;
	if (result || !start || blkid_devno_to_wholedisk(file->disk.number, NULL, 0, &whole))
		return result;
	int drive = system_open_device(whole);
	if (drive < 0)
		return 0;
	result = check_raid_signature(disk, drive, start + disk->blocks * BLOCK_BYTES, "lies on", error);
	close(drive);
	return result;
}

static bool has_decoy(struct disk *disk)
{
	_Alignas(BLOCK_BYTES) uint8_t bytes[BLOCK_BYTES];
	return read_block(disk, 0, bytes) && decoy_examine(bytes) == DECOY_INTACT;
}

static int check_foreign(struct disk *disk, struct error *error)
{
	struct probe probe;
	int result = probe_begin(&probe, file_of(disk)->descriptor, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_USAGE), step = 0;
	while (result == 0 && (step = blkid_do_probe(probe.blkid)) == 0) {
		const char *type = probe_value(&probe, "TYPE"), *usage = probe_value(&probe, "USAGE");
		const char *kind = usage && strcmp(usage, "filesystem") == 0 ? "filesystem" : "signature";
		if (!type) {
			type = probe_value(&probe, "PTTYPE");
			kind = "partition table";
		}
		if (type && (strcmp(type, "jbd") != 0 || !has_decoy(disk)))
			result = error_set(error, -EEXIST, "%s holds %s %s %s", disk->name,
					   strchr("aeioux", type[0]) ? "an" : "a", type, kind);
	}
	probe_end(&probe);
	return step < 0 ? -EIO : result;
}

int file_disk_check_blank(struct disk *disk, struct error *error)
{
	if (!disk->blocks)
		return 0;
	struct error found;
	int result = check_foreign(disk, &found);
	if (result == -EEXIST)
		return error_set(error, result, "%.450s; use -f to overwrite it only if you need nothing on it",
				 found.text);
	if (result == 0)
		result = has_decoy(disk) ? 1 : is_our_label(disk, 0);
	if (result == 0)
		result = is_our_label(disk, disk->blocks - 1);
	if (result > 0)
		return error_set(error, -EEXIST,
				 "%.300s holds a platterfs filesystem, or is one disk of a pool; mount it, or return "
				 "it to its own pool with platterfs device add; -f destroys the files on it",
				 disk->name);
	return result == -EIO ? error_set(error, result, "%s cannot be read: %s", disk->name, strerror(EIO)) : result;
}

int file_disk_check_reused(struct disk *disk, struct error *error)
{
	if (!disk->blocks || is_our_label(disk, 0) > 0)
		return 0;
	int result = check_foreign(disk, error);
	return result == -EEXIST ? result : 0;
}

static int erase_block(struct disk *disk, uint64_t block)
{
	_Alignas(BLOCK_BYTES) uint8_t zeros[BLOCK_BYTES] = {0};
	ssize_t written = pwrite(file_of(disk)->descriptor, zeros, BLOCK_BYTES, (off_t)(block * BLOCK_BYTES));
	return written == BLOCK_BYTES ? 0 : -EIO;
}

static int erase_if_ext_superblock(struct disk *disk, uint64_t offset)
{
	enum { MAGIC_AT = 56 };
	uint8_t magic[2];
	/* e2fsck could not read that superblock either. */
	if (pread(file_of(disk)->descriptor, magic, sizeof magic, (off_t)(offset + MAGIC_AT)) != sizeof magic)
		return 0;
	return magic[0] == 0x53 && magic[1] == 0xef ? erase_block(disk, BLOCKS_IN(offset)) : 0;
}

/*
 * fsck(8) passes a device that libblkid does not know to e2fsck, which would restore an earlier ext filesystem from a
 * backup superblock, on top of ours. The backups lie in the block groups whose numbers are powers of 3, 5 and 7.
 */
static int erase_ext_backups(struct disk *disk)
{
	int result = 0;
	for (uint64_t block_bytes = KIB; block_bytes <= 4 * KIB; block_bytes *= 2) {
		uint64_t group_bytes = 8 * block_bytes * block_bytes, first = block_bytes == KIB ? KIB : 0;
		for (uint64_t base = 3; base <= 7; base += 2)
			for (uint64_t at = group_bytes; BLOCKS_IN(at) < disk->blocks && result == 0; at *= base)
				result = erase_if_ext_superblock(disk, first + at);
	}
	return result;
}

int file_disk_erase_foreign(struct disk *disk, struct error *error)
{
	struct label label;
	struct probe probe;
	if (read_label(disk, 0, &label))
		return 0;
	int result = probe_begin(&probe, file_of(disk)->descriptor, BLKID_SUBLKS_MAGIC);
	while (result == 0 && blkid_do_probe(probe.blkid) == 0) {
		const char *offset = probe_value(&probe, "SBMAGIC_OFFSET");
		offset = offset ? offset : probe_value(&probe, "PTMAGIC_OFFSET");
		uint64_t block = offset ? BLOCKS_IN(strtoull(offset, NULL, 10)) : 0;
		if (block && (block < label_first_free_block(&label) || block >= label.blocks))
			result = blkid_do_wipe(probe.blkid, false);
	}
	probe_end(&probe);
	return result ? error_set(error, -EIO, "%s cannot be written: %s", disk->name, strerror(EIO)) : 0;
}

int file_disk_wipe(struct disk *disk, struct error *error)
{
	if (!disk->blocks)
		return 0;
	struct probe probe;
	int result = probe_begin(&probe, file_of(disk)->descriptor, BLKID_SUBLKS_MAGIC);
	while (result == 0 && blkid_do_probe(probe.blkid) == 0)
		result = blkid_do_wipe(probe.blkid, false) < 0 ? -EIO : 0;
	result = result < 0 ? result : erase_ext_backups(disk);
	for (unsigned area = 0; area < BACKUP_AREAS && backup_area_block(area) < disk->blocks && result == 0; area++)
		result = erase_block(disk, backup_area_block(area));
	probe_end(&probe);
	if (result < 0 || erase_block(disk, 0) < 0 || erase_block(disk, disk->blocks - 1) < 0 ||
	    fdatasync(probe.descriptor) < 0)
		return error_set(error, -EIO, "%s cannot be written: %s", disk->name, strerror(EIO));
	return 0;
}
