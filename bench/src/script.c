#include "script.h"

#include "bench.h"
#include "process.h"

#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MS = 100 };

static struct {
	const char *name;
	pid_t process;
	int socket;
} script;

/* Scripts lie beside this program in a build folder, and in libexec once installed. */
char *script_path(const char *name)
{
	char program[PATH_MAX];
	if (!realpath("/proc/self/exe", program))
		fail_system("find", "this program");
	const char *folder = dirname(program);
	char *path = text_of("%s/%s", folder, name);
	if (access(path, F_OK) == 0)
		return path;
	free(path);
	return text_of("%s/../%s/%s", folder, BENCH_FOLDER, name);
}

static json_t *await_answer(void)
{
	while (poll(&(struct pollfd){script.socket, POLLIN}, 1, POLL_MS) <= 0)
		stop_if_asked();
	json_t *answer = json_loadfd(script.socket, JSON_DISABLE_EOF_CHECK, NULL);
	char newline;
	stop_if_asked();
	if (!answer || read(script.socket, &newline, 1) != 1)
		fail("%s failed", script.name);
	return answer;
}

static void script_stop(void)
{
	kill(script.process, SIGTERM);
	waitpid(script.process, NULL, 0);
}

void script_start(const char *package, const char *name, uint64_t size, char *const *paths, unsigned count)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		fail_system("talk to", name);
	char *front[] = {script_path("python-with"), text_of("%s", package), script_path(name),
			 text_of("%" PRIu64, size)};
	const char **words = allocate((COUNT_OF(front) + count + 1) * sizeof *words);
	memcpy(words, front, sizeof front);
	memcpy(words + COUNT_OF(front), paths, count * sizeof *words);
	script.name = name;
	script.socket = ends[0];
	script.process = process_start(words, ends[1], ends[1]);
	atexit(script_stop);
	close(ends[1]);
	for (size_t i = 0; i < COUNT_OF(front); i++)
		free(front[i]);
	free(words);
	json_decref(await_answer());
}

json_t *script_run(void)
{
	if (send(script.socket, "\n", 1, MSG_NOSIGNAL) != 1)
		fail_system("talk to", script.name);
	return await_answer();
}
