/* platterfs status --prometheus. */
#include "client.h"
#include "status.h"

#include "base/text.h"

#include <stdio.h>

/* The text has been through name_escape, so it is UTF-8 without newlines. */
static void print_label(char before, const char *name, const char *text)
{
	printf("%c%s=\"", before, name);
	for (; *text; text++)
		printf("%s%c", *text == '\\' || *text == '"' ? "\\" : "", *text);
	putchar('"');
}

static void print_heading(const char *name, const char *help)
{
	printf("# HELP platterfs_%s %s\n# TYPE platterfs_%s %s\n", name, help, name,
	       strstr(name, "_total") ? "counter" : "gauge");
}

/* Leaves the labels open. */
static void begin_sample(const char *name, const char *mount, const json_t *device)
{
	printf("platterfs_%s", name);
	print_label('{', "mountpoint", mount);
	if (!device)
		return;
	printf(",device=\"%" PRIu64 "\"", field_number(device, "device"));
	print_label(',', "name", field_text(device, *field_text(device, "name") ? "name" : "last_path"));
	print_label(',', "serial", field_text(device, "serial"));
}

static void print_volume_metrics(const json_t *status, const char *mount)
{
	const json_t *scrub = field_object(status, "last_scrub");
	const struct {
		const char *name, *help;
		uint64_t value;
	} metrics[] = {
		{"healthy", "1 if nothing needs attention.", field_true(status, "healthy")},
		{"up", "1 if the daemon answered.", status != NULL},
		{"read_only", "1 if the volume is mounted read-only.", field_true(status, "read_only")},
		{"stopped", "1 if a disk error has stopped all writing.", field_true(status, "stopped")},
		{"metadata_damaged", "1 if the volume needs fsck.", field_true(status, "metadata_damaged")},
		{"metadata_lacks_copies", "1 if the metadata is on too few disks.",
		 field_true(status, "metadata_lacks_copies")},
		{"nearly_full", "1 if the volume is nearly full.", field_true(status, "nearly_full")},
		{"scrub_overdue", "1 if a scrub is overdue.", field_true(status, "scrub_overdue")},
		{"damaged_files", "Files that are damaged, or were lost with a disk.",
		 field_number(status, "damaged_count")},
		{"unavailable_files", "Files that cannot be read until a disk is back.",
		 field_number(status, "unavailable_count")},
		{"missing_copy_bytes", "Copies that files should have and lack.",
		 field_number(field_object(status, "copies"), "missing_bytes")},
		{"last_scrub_timestamp_seconds", "When the last whole scrub ended, or 0.",
		 field_number(scrub, "ended")},
		{"last_scrub_damaged_bytes", "File data that it found damaged.", field_number(scrub, "damaged_bytes")},
		{"last_scrub_unverified_bytes", "File data that had no checksum.",
		 field_number(scrub, "unverified_bytes")},
	};
	/* Without a daemon only the first two are known. */
	for (size_t index = 0; index < (status ? COUNT_OF(metrics) : 2); index++) {
		print_heading(metrics[index].name, metrics[index].help);
		begin_sample(metrics[index].name, mount, NULL);
		printf("} %" PRIu64 "\n", metrics[index].value);
	}
}

static void print_device_metrics(const json_t *devices, const char *mount)
{
	static const char *const states[] = {"active", "draining", "removing", "failed", "missing", "offline", "lost"};
	static const struct {
		const char *name, *help, *field;
	} metrics[] = {
		{"device_read_errors_total", "Reads that failed.", "read_errors"},
		{"device_write_errors_total", "Writes and flushes that failed.", "write_errors"},
		{"device_checksum_errors_total", "Blocks that did not match their checksum.", "checksum_errors"},
		{"device_slow_commands_total", "Commands with no answer for five seconds.", "slow_commands"},
		{"device_bad_bytes", "Space that is not used again.", "bad_bytes"},
		{"device_size_bytes", "The size of the device.", "size"},
		{"device_used_bytes", "File data on the device.", "used"},
	};
	size_t index;
	json_t *device;
	print_heading("device_state", "1 for the state that the device is in.");
	json_array_foreach (devices, index, device) {
		for (size_t state = 0; state < COUNT_OF(states); state++) {
			begin_sample("device_state", mount, device);
			printf(",state=\"%s\"} %d\n", states[state],
			       !strcmp(states[state], field_text(device, "state")));
		}
	}
	print_heading("device_asleep", "1 while the disk is spun down.");
	json_array_foreach (devices, index, device) {
		begin_sample("device_asleep", mount, device);
		printf("} %d\n", field_true(device, "asleep"));
	}
	for (size_t metric = 0; metric < COUNT_OF(metrics); metric++) {
		print_heading(metrics[metric].name, metrics[metric].help);
		json_array_foreach (devices, index, device) {
			begin_sample(metrics[metric].name, mount, device);
			printf("} %" PRIu64 "\n", field_number(device, metrics[metric].field));
		}
	}
}

static void print_drive_metric(const json_t *devices, const char *mount, const char *field, const char *help)
{
	char name[64];
	snprintf(name, sizeof name, "drive_%s", field);
	bool headed = false;
	size_t index, at;
	json_t *device, *drive;
	json_array_foreach (devices, index, device) {
		json_array_foreach (field_list(device, "smart"), at, drive) {
			if (!field_given(drive, field))
				continue;
			if (!headed)
				print_heading(name, help);
			headed = true;
			begin_sample(name, mount, device);
			print_label(',', "drive", field_text(drive, "drive"));
			printf("} %.0f\n", field_real(drive, field));
		}
	}
}

void print_metrics(const json_t *status, const char *mount_point)
{
	char *mount = name_escape(mount_point);
	print_volume_metrics(status, mount);
	const json_t *devices = field_list(status, "devices");
	if (status)
		print_device_metrics(devices, mount);
	print_drive_metric(devices, mount, "reallocated_sectors", "Sectors that the drive has replaced.");
	print_drive_metric(devices, mount, "pending_sectors", "Sectors that the drive could not read.");
	print_drive_metric(devices, mount, "temperature_celsius", "The drive's temperature.");
	free(mount);
}
