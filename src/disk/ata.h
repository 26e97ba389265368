/* The bytes of ATA commands that move no data, inside a SCSI command, and of their answers (T10 SAT). No I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ata_command { ATA_STANDBY_IMMEDIATE = 0xe0, ATA_CHECK_POWER_MODE = 0xe5 };

enum { ATA_REQUEST_BYTES = 16, ATA_SENSE_BYTES = 32 };

void ata_encode(enum ata_command command, uint8_t request[ATA_REQUEST_BYTES]);
/* The count register; -EOPNOTSUPP if the command is unknown to the drive or to its adapter, and else -EIO. */
int ata_decode(const uint8_t sense[ATA_SENSE_BYTES]);
bool ata_is_standby(int count); /* after CHECK POWER MODE: the platters are stopped, or slowed as in Standby_y */
