/*
 * What the drives say of themselves, through smartctl(8). A question restarts a drive's standby timer, and through a
 * USB bridge may even wake it, so only drives that were just used are asked.
 */
#include "device.h"
#include "output.h"
#include "status.h"

#include "base/text.h"
#include "disk/system.h"

#include <blkid.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const double just_used_seconds = 30;
static const double patience_seconds = 5; /* a failing drive may never answer */

enum { ATTRIBUTE_REALLOCATED = 5, ATTRIBUTE_PENDING = 197 };

struct question {
	json_t *answers; /* the list of the member that lies on this drive */
	char *path;
	pid_t process;
	int output;
};

static bool start_smartctl(struct question *question)
{
	char *words[] = {(char[]){"smartctl"},
			 (char[]){"--json"},
			 (char[]){"--nocheck=standby"},
			 (char[]){"--health"},
			 (char[]){"--attributes"},
			 question->path,
			 NULL};
	question->output = memfd_create("smartctl", MFD_CLOEXEC);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, question->output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	bool started = question->output >= 0 &&
		       posix_spawnp(&question->process, words[0], &actions, NULL, words, environ) == 0;
	posix_spawn_file_actions_destroy(&actions);
	if (!started && question->output >= 0)
		close(question->output);
	return started;
}

static void ask_member(json_t *device, struct bytes *questions)
{
	json_t *answers = json_array();
	json_object_set_new(device, "smart", answers);
	/* That of an image has a colon. */
	const char *identity = field_text(device, "identity");
	if (!device_works(device) || !*identity || strchr(identity, ':') || field_true(device, "asleep") ||
	    field_real(device, "idle_seconds") > just_used_seconds)
		return;
	dev_t drives[DRIVES_MAX];
	for (unsigned index = 0, count = system_list_drives(strtoull(identity, NULL, 10), drives); index < count;
	     index++) {
		struct question question = {answers, blkid_devno_to_devname(drives[index])};
		if (question.path && access(question.path, R_OK) == 0 && start_smartctl(&question))
			bytes_append(questions, &question, sizeof question);
		else
			free(question.path);
	}
}

/* NULL if it has given none in time. Its exit status is of no use: that also has bits for the drive's health. */
static json_t *await_output(const struct question *question, double deadline)
{
	while (waitpid(question->process, NULL, WNOHANG) == 0) {
		if (seconds_now() > deadline) {
			kill(question->process, SIGKILL);
			return NULL;
		}
		usleep(2000);
	}
	lseek(question->output, 0, SEEK_SET);
	return json_loadfd(question->output, 0, NULL);
}

static json_t *number_at(const json_t *output, const char *part, const char *name)
{
	json_t *value = json_object_get(part ? json_object_get(output, part) : output, name);
	return json_is_integer(value) ? json_incref(value) : NULL;
}

/* Vendors give some numbers other meanings, and pack more into the raw value, which smartctl's text takes apart. */
static json_t *ata_attribute(const json_t *output, json_int_t number, const char *word)
{
	size_t index;
	json_t *row;
	json_array_foreach (json_object_get(json_object_get(output, "ata_smart_attributes"), "table"), index, row) {
		json_int_t id, count;
		const char *name, *raw;
		char *end;
		if (json_unpack(row, "{s:I, s:s, s:{s:s}}", "id", &id, "name", &name, "raw", "string", &raw) ||
		    id != number || !strstr(name, word))
			continue;
		count = strtoll(raw, &end, 10);
		return end > raw && count >= 0 ? json_integer(count) : NULL;
	}
	return NULL;
}

static void add_answer(const struct question *question, const json_t *output)
{
	json_t *reallocated = ata_attribute(output, ATTRIBUTE_REALLOCATED, "Realloc");
	json_t *pending = ata_attribute(output, ATTRIBUTE_PENDING, "Pending");
	json_t *temperature = number_at(output, "temperature", "current");
	json_t *passed = json_object_get(json_object_get(output, "smart_status"), "passed");
	reallocated = reallocated ? reallocated : number_at(output, NULL, "scsi_grown_defect_list");
	pending = pending ? pending : number_at(output, "scsi_pending_defects", "count");
	if (!reallocated && !pending && !temperature && !json_is_boolean(passed))
		return;
	char *name = name_escape(question->path);
	json_array_append_new(question->answers,
			      json_pack("{s:s, s:o?, s:o?, s:o?, s:b}", "drive", name, "reallocated_sectors",
					reallocated, "pending_sectors", pending, "temperature_celsius", temperature,
					"predicts_failure", json_is_false(passed)));
	free(name);
}

void smart_ask(json_t *devices)
{
	struct bytes questions = {0};
	size_t index;
	json_t *device;
	json_array_foreach (devices, index, device)
		ask_member(device, &questions);
	double deadline = seconds_now() + patience_seconds;
	ARRAY_EACH (struct question, question, &questions) {
		json_t *output = await_output(question, deadline);
		add_answer(question, output);
		json_decref(output);
		close(question->output);
		free(question->path);
	}
	bytes_free(&questions);
}

static void number_cell(struct libscols_table *table, const json_t *drive, const char *name, const char *unit)
{
	if (field_given(drive, name))
		table_cell(table, "%.0f%s", field_real(drive, name), unit);
	else
		table_cell(table, "-");
}

void smart_print(const json_t *devices)
{
	struct libscols_table *table = TABLE(">DEVICE", "DRIVE", ">REALLOCATED", ">PENDING", ">TEMPERATURE");
	size_t index, at;
	json_t *device, *drive;
	json_array_foreach (devices, index, device) {
		json_array_foreach (field_list(device, "smart"), at, drive) {
			table_cell(table, "%" PRIu64, field_number(device, "device"));
			table_cell(table, "%s", field_text(drive, "drive"));
			number_cell(table, drive, "reallocated_sectors", "");
			number_cell(table, drive, "pending_sectors", "");
			number_cell(table, drive, "temperature_celsius", " C");
		}
	}
	if (scols_table_get_nlines(table))
		putchar('\n');
	table_print(table);
}
