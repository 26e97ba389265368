/*
 * The threads that receive requests. Waking a thread costs more than most requests do, so one listener serves them
 * one after the other, and polls for the next while that has been coming at once. A request that must wait for the
 * disk, or has much to copy, keeps its thread and hands the listening to another: none waits for want of a thread.
 * Spare threads park, the latest is woken first, and one that stays parked ends.
 */
#include "fuse/server.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	WORKERS_MAX = 4096,
	/* How many threads may keep the memory that a large write touched. */
	WARM_BUFFERS_MAX = 8,
	SMALL_REQUEST_BYTES = 16 * KIB,
	BULK_BYTES = 256 * KIB,
	/* Polling stops after so many failures in a row, and is tried again after so many requests. */
	POLL_MISSES_MAX = 4,
	POLL_RETRY_REQUESTS = 64,
	PARK_SECONDS = 10,
	STACK_BYTES = MIB,
	/* Puts the data of a write at the start of a block. */
	REQUEST_OFFSET = BLOCK_BYTES - sizeof(struct fuse_in_header) - sizeof(struct fuse_write_in),
	BUFFER_BYTES = 2 * BLOCK_BYTES + TRANSFER_BYTES_MAX,
};

static const nanos poll_time = 100 * MICROSECOND;
static const nanos drain_time = 30 * SECOND;

#define SIGNAL_INTERRUPT SIGUSR1 /* ends a listener's read */
#define SIGNAL_ENDED SIGUSR2	 /* tells the main thread */

struct worker {
	struct link in_loop, in_park;
	pthread_t thread;
	pthread_cond_t bell;
	uint8_t *buffer;
	bool listening, warm;
};

static struct {
	struct server *server;
	pthread_t main;
	pthread_mutex_t mutex;
	struct list workers, parked;
	unsigned listeners, serving, warm_buffers;
	unsigned poll_misses; /* the listener's */
	bool ended, stopping;
	uint64_t destroy_request; /* 0: none */
} loop = {.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};

static _Thread_local struct worker *current_worker;
static _Thread_local struct fuse_in_header *current_request;

const void *loop_request_body(void)
{
	return current_request + 1;
}

static uint8_t *map_buffer(void)
{
	void *buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		return NULL;
	madvise(buffer, BUFFER_BYTES, MADV_NOHUGEPAGE);
	return buffer;
}

/* 1 for a request, 0 if interrupted, or the error that ends the session. */
static int receive(uint8_t *buffer)
{
	current_request = (struct fuse_in_header *)(void *)(buffer + REQUEST_OFFSET);
	ssize_t length = read(loop.server->channel, current_request, BUFFER_BYTES - REQUEST_OFFSET);
	if (length >= 0)
		return length >= (ssize_t)sizeof *current_request ? 1 : -EPROTO;
	return errno == EINTR || errno == EAGAIN || errno == ENOENT ? 0 : -errno;
}

static void poll_briefly(void)
{
	if (loop.poll_misses >= POLL_MISSES_MAX && ++loop.poll_misses % POLL_RETRY_REQUESTS)
		return;
	struct pollfd channel = {.fd = loop.server->channel, .events = POLLIN};
	nanos end = runtime_now(loop.server->runtime) + poll_time;
	while (poll(&channel, 1, 0) == 0 && runtime_now(loop.server->runtime) < end)
		sched_yield();
	loop.poll_misses = channel.revents ? 0 : loop.poll_misses + 1;
}

static void set_listening(struct worker *worker, bool listening)
{
	loop.listeners += (unsigned)(listening - worker->listening);
	worker->listening = listening;
}

static void *work(void *argument);

static bool spawn_listener(void)
{
	uint8_t *buffer = loop.workers.count < WORKERS_MAX ? map_buffer() : NULL;
	if (!buffer)
		return false;
	struct worker *worker = allocate(sizeof *worker);
	*worker = (struct worker){.bell = PTHREAD_COND_INITIALIZER, .buffer = buffer};
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	bool spawned = pthread_create(&worker->thread, &attributes, work, worker) == 0;
	pthread_attr_destroy(&attributes);
	if (spawned) {
		list_append(&loop.workers, &worker->in_loop);
		set_listening(worker, true);
	} else {
		munmap(buffer, BUFFER_BYTES);
		free(worker);
	}
	return spawned;
}

static void ensure_listener(void)
{
	if (loop.listeners || loop.stopping)
		return;
	struct worker *worker = HOLDER(loop.parked.last, struct worker, in_park);
	if (worker) {
		list_remove(&loop.parked, &worker->in_park);
		set_listening(worker, true);
		pthread_cond_signal(&worker->bell);
	} else {
		spawn_listener();
	}
}

static void hand_over(void)
{
	runtime_before_sleep = NULL;
	pthread_mutex_lock(&loop.mutex);
	set_listening(current_worker, false);
	ensure_listener();
	pthread_mutex_unlock(&loop.mutex);
}

/* Whether the request may take long without sleeping in the runtime. */
static bool is_lengthy(void)
{
	switch (current_request->opcode) {
	case FUSE_READ:
		return ((const struct fuse_read_in *)loop_request_body())->size > BULK_BYTES;
	case FUSE_IOCTL:
		return _IOC_TYPE(((const struct fuse_ioctl_in *)loop_request_body())->cmd) == _IOC_TYPE(CTL_SEND);
	default:
		return current_request->len > BULK_BYTES + BLOCK_BYTES;
	}
}

/* Returns as a listener, or not as one if the thread should end. */
static void await_turn(struct worker *worker)
{
	if (worker->listening || !loop.listeners) {
		set_listening(worker, true);
		return;
	}
	struct timespec end;
	clock_gettime(CLOCK_MONOTONIC, &end);
	end.tv_sec += PARK_SECONDS;
	list_append(&loop.parked, &worker->in_park);
	while (!worker->listening && !loop.stopping)
		if (pthread_cond_clockwait(&worker->bell, &loop.mutex, CLOCK_MONOTONIC, &end) == ETIMEDOUT)
			break;
	if (!worker->listening)
		list_remove(&loop.parked, &worker->in_park);
}

static void end_session(int cause)
{
	if (cause < 0 && cause != -ENODEV && cause != -ECONNABORTED)
		log_line("cannot read requests from the kernel: %s", strerror(-cause));
	loop.ended = loop.stopping = true;
	pthread_kill(loop.main, SIGNAL_ENDED);
}

/* Drops the loop's mutex meanwhile. */
static void serve(struct worker *worker)
{
	bool large = current_request->len > SMALL_REQUEST_BYTES;
	if (large && !worker->warm && loop.warm_buffers < WARM_BUFFERS_MAX) {
		worker->warm = true;
		loop.warm_buffers++;
	}
	loop.serving++;
	pthread_mutex_unlock(&loop.mutex);
	runtime_before_sleep = hand_over;
	if (is_lengthy())
		hand_over();
	protocol_serve(loop.server, current_request);
	if (large && !worker->warm)
		madvise(worker->buffer, BUFFER_BYTES, MADV_DONTNEED);
	pthread_mutex_lock(&loop.mutex);
	loop.serving--;
}

static void *work(void *argument)
{
	struct worker *worker = current_worker = argument;
	sigset_t interrupt;
	sigemptyset(&interrupt);
	sigaddset(&interrupt, SIGNAL_INTERRUPT);
	pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);

	pthread_mutex_lock(&loop.mutex);
	while (worker->listening && !loop.stopping) {
		pthread_mutex_unlock(&loop.mutex);
		poll_briefly();
		int result = receive(worker->buffer);
		pthread_mutex_lock(&loop.mutex);
		if (result == 0)
			continue;
		if (result > 0 && current_request->opcode == FUSE_DESTROY)
			loop.destroy_request = current_request->unique;
		if (result < 0 || current_request->opcode == FUSE_DESTROY) {
			end_session(result);
		} else {
			serve(worker);
			await_turn(worker);
		}
	}
	set_listening(worker, false);
	loop.warm_buffers -= worker->warm;
	list_remove(&loop.workers, &worker->in_loop);
	munmap(worker->buffer, BUFFER_BYTES);
	free(worker);
	pthread_mutex_unlock(&loop.mutex);
	return NULL;
}

static int greet(struct server *server)
{
	uint8_t *buffer = map_buffer();
	if (!buffer)
		return -ENOMEM;
	int result = 0;
	while (result == 0)
		result = receive(buffer);
	if (result > 0)
		result = protocol_greet(server, current_request);
	munmap(buffer, BUFFER_BYTES);
	return result;
}

int loop_start(struct server *server)
{
	loop.server = server;
	loop.main = pthread_self();
	int result = greet(server);
	if (result < 0)
		return result;
	pthread_mutex_lock(&loop.mutex);
	result = spawn_listener() ? 0 : -EAGAIN;
	pthread_mutex_unlock(&loop.mutex);
	return result;
}

static sigset_t ending_signals(void)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGNAL_ENDED);
	return signals;
}

static void take_interrupt(int number)
{
}

void loop_block_signals(void)
{
	sigset_t signals = ending_signals();
	sigaddset(&signals, SIGNAL_INTERRUPT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	sigaction(SIGNAL_INTERRUPT, &(struct sigaction){.sa_handler = take_interrupt}, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

bool loop_wait(void)
{
	sigset_t signals = ending_signals();
	for (;;) {
		int number = sigwaitinfo(&signals, NULL);
		pthread_mutex_lock(&loop.mutex);
		bool ended = loop.ended;
		pthread_mutex_unlock(&loop.mutex);
		if (ended || (number > 0 && number != SIGNAL_ENDED))
			return !ended;
	}
}

void loop_drain(void)
{
	struct pollfd channel = {.fd = loop.server->channel, .events = POLLIN};
	nanos end = runtime_now(loop.server->runtime) + drain_time;
	pthread_mutex_lock(&loop.mutex);
	while (!loop.ended && (loop.serving || poll(&channel, 1, 0) > 0) && runtime_now(loop.server->runtime) < end) {
		pthread_mutex_unlock(&loop.mutex);
		usleep(1000);
		pthread_mutex_lock(&loop.mutex);
	}
	pthread_mutex_unlock(&loop.mutex);
}

void loop_stop(void)
{
	pthread_mutex_lock(&loop.mutex);
	loop.stopping = true;
	/* A signal that comes just before a read is lost, so it is repeated. */
	while (loop.workers.count) {
		LIST_EACH (struct worker, worker, &loop.workers, in_loop) {
			pthread_cond_signal(&worker->bell);
			if (worker->listening)
				pthread_kill(worker->thread, SIGNAL_INTERRUPT);
		}
		pthread_mutex_unlock(&loop.mutex);
		usleep(1000);
		pthread_mutex_lock(&loop.mutex);
	}
	pthread_mutex_unlock(&loop.mutex);
}

void loop_acknowledge(void)
{
	if (loop.destroy_request)
		protocol_reply(loop.server, loop.destroy_request, 0, NULL, 0);
}
