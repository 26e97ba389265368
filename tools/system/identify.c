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

static int read_label(int device, off_t offset, struct label *label)
{
	static uint8_t block[BLOCK_BYTES];
	ssize_t got = pread(device, block, sizeof block, offset);
	return got < 0 ? -EIO : got == sizeof block ? label_decode(label, block) : -EMEDIUMTYPE;
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		fputs("usage: identify DEVICE\n", stderr);
		return EXIT_FAILURE;
	}
	struct label label;
	int device = open(argv[1], O_RDONLY | O_NONBLOCK);
	int result = device < 0 ? -EIO : read_label(device, 0, &label);
	/* As a mount does, it trusts the copy unless the first block is plainly somebody else's. */
	if (device >= 0 && (result == -EIO || result == -EUCLEAN)) {
		uint64_t end = round_down((uint64_t)lseek(device, 0, SEEK_END), BLOCK_BYTES);
		bool found = !read_label(device, (off_t)(end - BLOCK_BYTES), &label) && label.blocks == BLOCKS_IN(end);
		result = found ? 0 : result;
	}
	if (result == -EIO) {
		perror(argv[1]);
		return EXIT_FAILURE;
	}
	if (result)
		return EXIT_NOT_OURS;
	puts("ID_FS_TYPE=platterfs\nID_FS_USAGE=filesystem");
	print_uuid("ID_FS_UUID", label_uuid(&label));
	print_uuid("ID_FS_UUID_SUB", label.member);
	if (label.name[0])
		print_name(label.name);
	return EXIT_SUCCESS;
}
