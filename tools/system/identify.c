/*
 * identify DEVICE: prints a platterfs device's identity as udev properties, in the form that blkid uses.
 * Exits with 2, silently, for any other device. It reads one block and takes no lock, so a mounted device will do.
 */
#include "format/format.h"

#include <blkid.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <uuid.h>

enum { EXIT_NOT_OURS = 2 };

static void print_uuid(const char *property, const uint8_t uuid[UUID_BYTES])
{
	char text[UUID_STR_LEN];
	uuid_unparse_lower(uuid, text);
	printf("%s=%s\n%s_ENC=%s\n", property, text, property, text);
}

static void print_name(const char *name)
{
	char text[4 * (VOLUME_NAME_MAX + 2)]; /* a byte may become \xNN, and libblkid wants room for one more */
	if (blkid_safe_string(name, text, sizeof text) == 0)
		printf("ID_FS_LABEL=%s\n", text);
	if (blkid_encode_string(name, text, sizeof text) == 0)
		printf("ID_FS_LABEL_ENC=%s\n", text);
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: identify DEVICE\n", stderr);
		return EXIT_FAILURE;
	}
	static uint8_t block[BLOCK_BYTES];
	int device = open(argv[1], O_RDONLY | O_NONBLOCK);
	ssize_t got = device < 0 ? -1 : read(device, block, sizeof block);
	if (got < 0) {
		perror(argv[1]);
		return EXIT_FAILURE;
	}
	struct label label;
	if (got != sizeof block || label_decode(&label, block))
		return EXIT_NOT_OURS;
	puts("ID_FS_TYPE=platterfs\nID_FS_USAGE=filesystem");
	print_uuid("ID_FS_UUID", label.volume);
	print_uuid("ID_FS_UUID_SUB", label.member);
	if (label.name[0])
		print_name(label.name);
	return EXIT_SUCCESS;
}
