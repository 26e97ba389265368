#include "process.h"

#include "bench.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t process_start(const char *const *words, int input, int output)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	if (input >= 0)
		posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	if (output >= 0)
		posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	pid_t process;
	int error = posix_spawnp(&process, words[0], &actions, NULL, (char *const *)words, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (error)
		fail("cannot run %s: %s; install it or put it on PATH", words[0], strerror(error));
	return process;
}

void process_finish(pid_t process, const char *name)
{
	int status;
	if (waitpid(process, &status, 0) < 0)
		fail_system("wait for", name);
	if (status) {
		stop_if_asked();
		fail("%s failed", name);
	}
}

FILE *process_capture(const char *const *words, int input)
{
	FILE *output = tmpfile();
	if (!output)
		fail_system("create", "a temporary file");
	process_finish(process_start(words, input, fileno(output)), words[0]);
	rewind(output);
	return output;
}

void process_run(const char *const *words)
{
	fclose(process_capture(words, -1));
}
