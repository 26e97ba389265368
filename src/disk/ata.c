#include "disk/ata.h"

#include "base/base.h"

enum { PASS_THROUGH_16 = 0x85, PROTOCOL_NON_DATA = 3 << 1, RETURN_REGISTERS = 1 << 5 };
enum { SENSE_FORMAT = 0x7f, SENSE_FIXED = 0x70, SENSE_DESCRIPTORS = 0x72, SENSE_KEY = 0x0f };
enum { ILLEGAL_REQUEST = 5, ABORTED_COMMAND = 11, REGISTERS_DESCRIPTOR = 9, REGISTERS_AVAILABLE = 0x1d };
enum { STATUS_FAILED = 0x21 /* an error, or a device fault */ };

void ata_encode(enum ata_command command, uint8_t request[ATA_REQUEST_BYTES])
{
	const uint8_t bytes[ATA_REQUEST_BYTES] = {PASS_THROUGH_16, PROTOCOL_NON_DATA,
						  RETURN_REGISTERS, [14] = (uint8_t)command};
	memcpy(request, bytes, sizeof bytes);
}

int ata_decode(const uint8_t sense[ATA_SENSE_BYTES])
{
	int format = sense[0] & SENSE_FORMAT, key = sense[format == SENSE_FIXED ? 2 : 1] & SENSE_KEY;
	if (!format || key == ILLEGAL_REQUEST || key == ABORTED_COMMAND)
		return -EOPNOTSUPP;
	if (format == SENSE_DESCRIPTORS && sense[8] == REGISTERS_DESCRIPTOR)
		return sense[21] & STATUS_FAILED ? -EIO : sense[13];
	if (format == SENSE_FIXED && sense[12] == 0 && sense[13] == REGISTERS_AVAILABLE)
		return sense[4] & STATUS_FAILED ? -EIO : sense[6];
	return -EIO;
}

bool ata_is_standby(int count)
{
	enum { STANDBY_Z = 0x00, STANDBY_Y = 0x01, CACHE_ONLY = 0x40 };
	return count == STANDBY_Z || count == STANDBY_Y || count == CACHE_ONLY;
}
