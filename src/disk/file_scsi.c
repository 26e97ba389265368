/*
 * SCSI commands that go past the block layer. ATA PASS-THROUGH asks and sets a SATA drive's power mode, as hdparm -C
 * and -y do. SYNCHRONIZE CACHE flushes a drive whose USB bridge hides its write cache from the kernel.
 */
#include "disk/ata.h"
#include "disk/file_private.h"

#include <scsi/scsi.h>
#include <scsi/sg.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { TIMEOUT_MS = 60000, FLUSH_TRIES = 3 };

/* Sends a command that moves no data. Returns 0 for success, 1 if `sense` says what happened, or a negative errno. */
static int send_scsi(int descriptor, uint8_t *request, uint8_t request_bytes, uint8_t sense[ATA_SENSE_BYTES])
{
	sg_io_hdr_t header = {.interface_id = 'S',
			      .dxfer_direction = SG_DXFER_NONE,
			      .cmdp = request,
			      .cmd_len = request_bytes,
			      .sbp = sense,
			      .mx_sb_len = ATA_SENSE_BYTES,
			      .timeout = TIMEOUT_MS};
	if (ioctl(descriptor, SG_IO, &header) < 0)
		return errno == ENOTTY || errno == EINVAL ? -EOPNOTSUPP : -errno;
	return (header.info & SG_INFO_OK_MASK) != SG_INFO_OK;
}

/* The first command after a reset fails only to report that, so it is repeated. */
static bool flush_drive(int descriptor)
{
	uint8_t request[10] = {SYNCHRONIZE_CACHE}, sense[ATA_SENSE_BYTES];
	for (int tries = 0; tries < FLUSH_TRIES; tries++)
		if (send_scsi(descriptor, request, sizeof request, sense) == 0)
			return true;
	return false;
}

/* The commands go to the drives themselves, since partitions and dm-crypt may not pass them on. */
void file_find_hidden_caches(struct file_disk *file)
{
	dev_t drives[DRIVES_MAX];
	for (unsigned index = 0, count = system_list_drives(file->disk.number, drives); index < count; index++) {
		if (!system_may_hide_cache(drives[index]))
			continue;
		int drive = system_open_device(drives[index]);
		if (drive >= 0 && flush_drive(drive)) {
			file->hidden_caches[file->hidden_cache_count++] = drive;
			continue;
		}
		file->disk.ignores_flushes = true;
		if (drive >= 0)
			close(drive);
	}
}

int file_flush_hidden_caches(const struct file_disk *file)
{
	for (unsigned index = 0; index < file->hidden_cache_count; index++)
		if (!flush_drive(file->hidden_caches[index]))
			return -EIO;
	return 0;
}

/* Returns the drive's count register, or a negative errno. */
static int send_ata(const struct file_disk *file, enum ata_command command)
{
	uint8_t request[ATA_REQUEST_BYTES], sense[ATA_SENSE_BYTES] = {0};
	ata_encode(command, request);
	int result = send_scsi(file->descriptor, request, sizeof request, sense);
	/* Some USB bridges carry a command out and return no registers. */
	return result < 0 || (result == 0 && command == ATA_STANDBY_IMMEDIATE) ? result : ata_decode(sense);
}

static struct disk_power find_power(struct file_disk *file)
{
	struct system_power known = system_read_power(file->disk.number);
	struct disk_power power = {known.suspended ? POWER_STANDBY : POWER_UNKNOWN, known.requests};
	if (known.suspended || known.timed_by_commands || file->hides_power_mode)
		return power;
	int count = send_ata(file, ATA_CHECK_POWER_MODE);
	file->hides_power_mode = count == -EOPNOTSUPP || count == -EPERM;
	if (count >= 0)
		power.mode = ata_is_standby(count) ? POWER_STANDBY : POWER_SPINNING;
	return power;
}

struct disk_power file_ask_power(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (!disk->number)
		return (struct disk_power){POWER_UNKNOWN};
	file->runtime->unlock(file->runtime);
	struct disk_power power = find_power(file);
	file->runtime->lock(file->runtime);
	return power;
}

int file_spin_down(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (!disk->number)
		return -ENOTBLK;
	file->runtime->unlock(file->runtime);
	int result = send_ata(file, ATA_STANDBY_IMMEDIATE);
	file->runtime->lock(file->runtime);
	return MIN(result, 0);
}
