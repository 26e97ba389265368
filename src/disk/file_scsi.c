/*
 * SCSI commands that go past the block layer. ATA PASS-THROUGH asks and sets a SATA drive's power mode, as hdparm -C
 * and -y do. SYNCHRONIZE CACHE flushes a drive whose USB bridge hides its write cache from the kernel. The commands go
 * to the drives themselves, since partitions, dm-crypt and thin volumes may not pass them on.
 */
#include "disk/ata.h"
#include "disk/file_private.h"

#include <scsi/scsi.h>
#include <scsi/sg.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { TIMEOUT_MS = 60000, FLUSH_TRIES = 3, REFUSALS_BELIEVED = 3 };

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

/*
 * Returns the drive's count register, or a negative errno. Before Linux 5.18, and later with `iostats_passthrough`, the
 * kernel counts the command as a read, which must not pass for the work of another program.
 */
static int send_ata(struct file_disk *file, dev_t drive, enum ata_command command)
{
	uint8_t request[ATA_REQUEST_BYTES], sense[ATA_SENSE_BYTES] = {0};
	ata_encode(command, request);
	int descriptor = drive == file->disk.number ? file->descriptor : system_open_device(drive);
	if (descriptor < 0)
		return -EPERM;
	uint64_t requests = system_read_power(drive).requests;
	int result = send_scsi(descriptor, request, sizeof request, sense);
	file->own_requests += system_read_power(drive).requests != requests;
	if (descriptor != file->descriptor)
		close(descriptor);
	/* Some USB bridges carry a command out and return no registers. */
	return result < 0 || (result == 0 && command == ATA_STANDBY_IMMEDIATE) ? result : ata_decode(sense);
}

/* The drives that spin. An SSD among several is a cache, or a leg that never keeps anybody waiting. */
static unsigned list_spindles(const struct file_disk *file, dev_t drives[DRIVES_MAX])
{
	unsigned count = system_list_drives(file->disk.number, drives), kept = 0;
	for (unsigned index = 0; index < count; index++)
		if (count == 1 || !system_is_solid_state(drives[index]))
			drives[kept++] = drives[index];
	return kept;
}

/* A device on several drives sleeps if one of them does, since a request may then have to wait for it. */
struct disk_power file_ask_power(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (!disk->number)
		return (struct disk_power){POWER_UNKNOWN};
	file->runtime->unlock(file->runtime);
	dev_t drives[DRIVES_MAX];
	unsigned count = list_spindles(file, drives), asleep = 0, spinning = 0;
	uint64_t requests = 0;
	for (unsigned index = 0; index < count; index++) {
		struct system_power known = system_read_power(drives[index]);
		asleep += known.suspended;
		if (!known.suspended && !known.timed_by_commands && file->refusals < REFUSALS_BELIEVED) {
			int answer = send_ata(file, drives[index], ATA_CHECK_POWER_MODE);
			/* A passing error of the link looks like a refusal too. */
			file->refusals = answer == -EOPNOTSUPP || answer == -EPERM ? file->refusals + 1 : 0;
			if (answer >= 0)
				*(ata_is_standby(answer) ? &asleep : &spinning) += 1;
		}
		requests += system_read_power(drives[index]).requests;
	}
	file->runtime->lock(file->runtime);
	struct disk_power power = {count && spinning == count ? POWER_SPINNING : POWER_UNKNOWN,
				   requests - file->own_requests};
	power.mode = asleep ? POWER_STANDBY : power.mode;
	return power;
}

int file_spin_down(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (!disk->number)
		return -ENOTBLK;
	file->runtime->unlock(file->runtime);
	dev_t drives[DRIVES_MAX];
	int result = 0;
	for (unsigned index = 0, count = list_spindles(file, drives); index < count; index++) {
		int answer = send_ata(file, drives[index], ATA_STANDBY_IMMEDIATE);
		result = MIN(result, answer);
	}
	file->runtime->lock(file->runtime);
	return result;
}
