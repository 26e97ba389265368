#include "sched/trace.h"

#include "sched/policy.h"

#include <unistd.h>

enum { WAITING_BYTES_MAX = 4 * MIB };

static int write_all(int descriptor, const struct bytes *text)
{
	for (size_t done = 0; done < text->length;) {
		ssize_t wrote = write(descriptor, text->data + done, text->length - done);
		if (wrote < 0)
			return -errno;
		done += (size_t)wrote;
	}
	return 0;
}

static nanos write_lines(struct service *service)
{
	struct trace *trace = CONTAINER_OF(service, struct trace, writer);
	struct bytes lines = trace->lines;
	if (!lines.length)
		return NEVER;
	trace->lines = (struct bytes){0};
	service->runtime->unlock(service->runtime);
	int result = write_all(trace->descriptor, &lines);
	bytes_free(&lines);
	service->runtime->lock(service->runtime);
	if (result && !trace->failure)
		log_line("the trace ends here, because its file cannot be written: %s", strerror(-result));
	trace->failure = result ? result : trace->failure;
	return AGAIN;
}

void trace_start(struct trace *trace, struct runtime *runtime, int descriptor, const char *path)
{
	ASSERT(!trace->path);
	*trace = (struct trace){.path = text_copy(path), .descriptor = descriptor};
	service_start(&trace->writer, runtime, "trace", write_lines, NULL);
}

void trace_stop(struct trace *trace)
{
	if (!trace->path)
		return;
	free(trace->path);
	trace->path = NULL;
	service_stop(&trace->writer);
	write_lines(&trace->writer);
	close(trace->descriptor);
	if (trace->dropped)
		log_line("the trace lacks %" PRIu64 " requests, because its file was too slow", trace->dropped);
}

void trace_request(struct trace *trace, unsigned device, const struct request *request, nanos now)
{
	if (!trace || !trace->path || trace->failure || request->op == DISK_FLUSH)
		return;
	if (trace->lines.length >= WAITING_BYTES_MAX) {
		trace->dropped++;
		return;
	}
	char line[128];
	int length =
		snprintf(line, sizeof line, "%" PRId64 ",platterfs,%u,%s,%" PRIu64 ",%" PRIu64 ",%" PRId64 "\n",
			 request->arrival / 100, device, request->op == DISK_READ ? "Read" : "Write",
			 request->block * BLOCK_BYTES, request->blocks * BLOCK_BYTES, (now - request->arrival) / 100);
	bytes_append(&trace->lines, line, (size_t)length);
	service_wake(&trace->writer);
}
