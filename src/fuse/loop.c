/*
 * The threads that receive requests, in a leader/followers scheme. Waking a thread costs more than most requests do, so
 * one thread, the listener, reads and serves requests one after the other, and busy-polls while they come in quick
 * succession. Before a request sleeps or starts a long copy, its thread hands the listening over to another, so no
 * request waits for a free thread. Idle threads park. The last to park is woken first, and a thread that stays parked
 * exits.
 */
#include "fuse/server.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	WORKERS_MAX = 4096,
	/* So many workers keep the buffer pages that a large write has touched. The others release theirs at once. */
	WARM_BUFFERS_MAX = 8,
	SMALL_REQUEST_BYTES = 16 * KIB,
	/* Busy-polling stops after so many misses in a row, and is tried again after so many requests. */
	POLL_MISSES_MAX = 4,
	POLL_RETRY_REQUESTS = 64,
	/* loop_drain gives up after so many other requests in a row: any queued writeback would have come by then. */
	DRAIN_REFUSALS_MAX = 16 * WORKERS_MAX,
	PARK_SECONDS = 10,
	STACK_BYTES = MIB,
};

static const nanos poll_time = 100 * MICROSECOND;

#define SIGNAL_INTERRUPT SIGUSR1 /* ends a listener's read */
#define SIGNAL_ENDED SIGUSR2	 /* tells the main thread */

struct worker {
	struct link in_loop, in_park;
	pthread_t thread;
	pthread_cond_t wakeup;
	struct message message;
	bool listening, warm;
};

static struct {
	struct server *server;
	pthread_t main;
	pthread_mutex_t mutex;
	struct list workers, parked;
	unsigned listeners, warm_buffers;
	unsigned poll_misses; /* only the listener uses this */
	bool ended, stopping;
	uint64_t destroy_id; /* of the DESTROY that awaits its reply; 0: none */
} loop = {.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};

static _Thread_local struct worker *current_worker;

static uint8_t *map_buffer(void)
{
	void *buffer = mmap(NULL, MESSAGE_BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		return NULL;
	madvise(buffer, MESSAGE_BUFFER_BYTES, MADV_NOHUGEPAGE);
	return buffer;
}

static void poll_briefly(void)
{
	if (loop.poll_misses >= POLL_MISSES_MAX && ++loop.poll_misses % POLL_RETRY_REQUESTS)
		return;
	nanos end = runtime_now(loop.server->runtime) + poll_time;
	bool arrived;
	while (!(arrived = protocol_has_request(loop.server)) && runtime_now(loop.server->runtime) < end)
		sched_yield();
	loop.poll_misses = arrived ? 0 : loop.poll_misses + 1;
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
	*worker = (struct worker){.wakeup = PTHREAD_COND_INITIALIZER, .message.buffer = buffer};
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
		munmap(buffer, MESSAGE_BUFFER_BYTES);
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
		pthread_cond_signal(&worker->wakeup);
	} else {
		spawn_listener();
	}
}

static void stop_listening(void)
{
	runtime_before_sleep = NULL;
	pthread_mutex_lock(&loop.mutex);
	set_listening(current_worker, false);
	ensure_listener();
	pthread_mutex_unlock(&loop.mutex);
}

/* Returns when the worker is a listener again, or should exit. */
static void park(struct worker *worker)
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
		if (pthread_cond_clockwait(&worker->wakeup, &loop.mutex, CLOCK_MONOTONIC, &end) == ETIMEDOUT)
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

/* Serves the worker's message, with the loop's mutex dropped. */
static void serve(struct worker *worker)
{
	bool large = worker->message.bytes > SMALL_REQUEST_BYTES;
	if (large && !worker->warm && loop.warm_buffers < WARM_BUFFERS_MAX) {
		worker->warm = true;
		loop.warm_buffers++;
	}
	pthread_mutex_unlock(&loop.mutex);
	runtime_before_sleep = stop_listening;
	if (worker->message.kind == MESSAGE_SLOW)
		stop_listening();
	protocol_serve(loop.server, &worker->message);
	if (large && !worker->warm)
		madvise(worker->message.buffer, MESSAGE_BUFFER_BYTES, MADV_DONTNEED);
	pthread_mutex_lock(&loop.mutex);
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
		int result = protocol_receive(loop.server, &worker->message);
		pthread_mutex_lock(&loop.mutex);
		if (result == 0)
			continue;
		if (result > 0 && worker->message.kind == MESSAGE_DESTROY)
			loop.destroy_id = worker->message.id;
		if (result < 0 || worker->message.kind == MESSAGE_DESTROY) {
			end_session(result);
		} else {
			serve(worker);
			park(worker);
		}
	}
	set_listening(worker, false);
	loop.warm_buffers -= worker->warm;
	list_remove(&loop.workers, &worker->in_loop);
	munmap(worker->message.buffer, MESSAGE_BUFFER_BYTES);
	free(worker);
	pthread_mutex_unlock(&loop.mutex);
	return NULL;
}

int loop_start(struct server *server)
{
	loop.server = server;
	loop.main = pthread_self();
	server->connection = fuse_session_fd(server->session);
	struct message message = {.buffer = allocate_aligned(MESSAGE_BUFFER_BYTES)};
	int result = 0;
	while (result == 0)
		result = protocol_receive(server, &message);
	if (result > 0)
		result = protocol_serve_init(server, &message);
	free(message.buffer);
	pthread_mutex_lock(&loop.mutex);
	if (result == 0 && !spawn_listener())
		result = -EAGAIN;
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

static void ignore_signal(int number)
{
}

void loop_block_signals(void)
{
	sigset_t signals = ending_signals();
	sigaddset(&signals, SIGNAL_INTERRUPT);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	sigaction(SIGNAL_INTERRUPT, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

enum loop_event loop_wait(const struct timespec *timeout)
{
	sigset_t signals = ending_signals();
	for (;;) {
		int number = sigtimedwait(&signals, NULL, timeout);
		bool timed_out = number < 0 && errno == EAGAIN;
		pthread_mutex_lock(&loop.mutex);
		bool ended = loop.ended;
		pthread_mutex_unlock(&loop.mutex);
		if (ended)
			return LOOP_ENDED;
		if (number > 0 && number != SIGNAL_ENDED)
			return LOOP_SIGNALLED;
		if (timed_out)
			return LOOP_TIMED_OUT;
	}
}

void loop_stop(void)
{
	pthread_mutex_lock(&loop.mutex);
	loop.stopping = true;
	/* A signal that arrives just before a worker's read does not interrupt that read, so we keep sending it. */
	while (loop.workers.count) {
		LIST_EACH (struct worker, worker, &loop.workers, in_loop) {
			pthread_cond_signal(&worker->wakeup);
			if (worker->listening)
				pthread_kill(worker->thread, SIGNAL_INTERRUPT);
		}
		pthread_mutex_unlock(&loop.mutex);
		usleep(1000);
		pthread_mutex_lock(&loop.mutex);
	}
	pthread_mutex_unlock(&loop.mutex);
}

bool loop_is_stopping(void)
{
	pthread_mutex_lock(&loop.mutex);
	bool stopping = loop.stopping;
	pthread_mutex_unlock(&loop.mutex);
	return stopping;
}

/*
 * The kernel releases its queued writeback a few requests at a time, and DESTROY can overtake the rest. Each reply
 * releases the next write before it returns, so a single thread that finds no request knows that the queue is empty.
 * There is no time limit. The limits on bytes and refusals only keep a program that still uses the mount from holding
 * us for ever.
 */
void loop_drain(uint64_t bytes_max)
{
	struct message message = {.buffer = allocate_aligned(MESSAGE_BUFFER_BYTES)};
	fcntl(loop.server->connection, F_SETFL, O_NONBLOCK); /* protocol_receive now returns 0 instead of sleeping */
	uint64_t bytes = 0;
	for (unsigned refusals = 0; bytes < bytes_max && refusals < DRAIN_REFUSALS_MAX;) {
		if (protocol_receive(loop.server, &message) <= 0)
			break;
		if (message.writeback_bytes) {
			protocol_serve(loop.server, &message);
			bytes += message.writeback_bytes;
			refusals = 0;
		} else if (message.kind == MESSAGE_DESTROY) {
			loop.destroy_id = message.id;
		} else {
			/* The kernel ignores a reply to a request that takes none. */
			protocol_reply(loop.server->connection, message.id, -ENOTCONN, NULL, 0);
			refusals++;
		}
	}
	free(message.buffer);
}

void loop_reply_destroy(void)
{
	if (loop.destroy_id)
		protocol_reply(loop.server->connection, loop.destroy_id, 0, NULL, 0);
}
