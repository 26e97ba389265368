/* A SATA drive's power mode, through the SCSI command ATA PASS-THROUGH, as hdparm -C and -y use it. */
#include "disk/ata.h"
#include "disk/file_private.h"
#include "disk/system.h"

#include <scsi/sg.h>
#include <sys/ioctl.h>

enum { TIMEOUT_MS = 30000 };

/* Returns the drive's count register, or a negative errno. */
static int send_command(const struct file_disk *file, enum ata_command command)
{
	uint8_t request[ATA_REQUEST_BYTES], sense[ATA_SENSE_BYTES] = {0};
	ata_encode(command, request);
	sg_io_hdr_t header = {.interface_id = 'S',
			      .dxfer_direction = SG_DXFER_NONE,
			      .cmdp = request,
			      .cmd_len = sizeof request,
			      .sbp = sense,
			      .mx_sb_len = sizeof sense,
			      .timeout = TIMEOUT_MS};
	if (ioctl(file->descriptor, SG_IO, &header) < 0)
		return errno == ENOTTY || errno == EINVAL ? -EOPNOTSUPP : -errno;
	/* Some USB bridges carry a command out and return no registers. */
	bool plain_success = (header.info & SG_INFO_OK_MASK) == SG_INFO_OK && command == ATA_STANDBY_IMMEDIATE;
	return plain_success ? 0 : ata_decode(sense);
}

static struct disk_power find_power(struct file_disk *file)
{
	struct system_power known = system_read_power(file->device);
	struct disk_power power = {known.suspended ? POWER_STANDBY : POWER_UNKNOWN, known.requests};
	if (known.suspended || known.timed_by_commands || file->mute)
		return power;
	int count = send_command(file, ATA_CHECK_POWER_MODE);
	file->mute = count == -EOPNOTSUPP || count == -EPERM;
	if (count >= 0)
		power.mode = ata_is_standby(count) ? POWER_STANDBY : POWER_SPINNING;
	return power;
}

struct disk_power file_ask_power(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (!file->is_block_device)
		return (struct disk_power){POWER_UNKNOWN};
	file->runtime->unlock(file->runtime);
	struct disk_power power = find_power(file);
	file->runtime->lock(file->runtime);
	return power;
}

int file_spin_down(struct disk *disk)
{
	struct file_disk *file = file_of(disk);
	if (!file->is_block_device)
		return -ENOTBLK;
	file->runtime->unlock(file->runtime);
	int result = send_command(file, ATA_STANDBY_IMMEDIATE);
	file->runtime->lock(file->runtime);
	return MIN(result, 0);
}
