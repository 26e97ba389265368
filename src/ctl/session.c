/*
 * The exchange on one descriptor. Between ioctls a session holds memory: part of a request, a reply that was not
 * fetched, or a watched job. Any user can open sessions, so their total is bounded. Beyond the bound, the user who
 * holds most loses the session that was used least recently.
 */
#include "ctl/request.h"

#define REQUEST_BYTES_MAX (256 * KIB)
#define HELD_BYTES_MAX (16 * MIB)
/* What a job may hold besides its own structure: a list of inodes, and the members of one stripe group. */
#define JOB_BYTES (256 * KIB)

/* A running request may take some megabytes, so an ordinary user's further requests wait. */
enum { CALLS_PER_USER = 4 };

/* The memory and calls of one user, or of all administrators. It exists while it has calls or sessions. */
struct account {
	struct link link;
	uint32_t owner;	      /* ANY_OWNER: the administrators */
	struct list sessions; /* idle ones that hold memory, the least recently used first */
	size_t bytes;	      /* of those */
	unsigned calls, waiting;
	struct waitq turn;
};

struct ctl_session {
	struct mutex busy; /* threads can share a descriptor */
	struct bytes request;
	char *reply;
	size_t reply_bytes, reply_sent;
	struct ctl_watch watch;
	struct link link;
	struct account *account; /* that lists it, or NULL */
	bool evicted;
};

static void drop_reply(struct ctl_session *session)
{
	free(session->reply);
	session->reply = NULL;
	session->reply_bytes = session->reply_sent = 0;
}

static int take_piece(struct ctl_session *session, struct ctl_call *call, const uint8_t *in, size_t in_bytes)
{
	const size_t header_bytes = offsetof(struct ctl_message, bytes);
	uint32_t length, more;
	drop_reply(session);
	if (in_bytes < header_bytes)
		return -EINVAL;
	memcpy(&length, in + offsetof(struct ctl_message, length), sizeof(length));
	memcpy(&more, in + offsetof(struct ctl_message, more), sizeof(more));
	if (length > in_bytes - header_bytes || session->request.length + length > REQUEST_BYTES_MAX) {
		bytes_free(&session->request);
		return -EMSGSIZE;
	}
	if (length)
		bytes_append(&session->request, in + header_bytes, length);
	if (!more) {
		session->reply = ctl_run(call, &session->request);
		session->reply_bytes = strlen(session->reply);
	}
	return 0;
}

static int give_piece(struct ctl_session *session, struct ctl_message *out)
{
	if (!session->reply || !out)
		return -ENOMSG;
	memset(out, 0, sizeof(*out));
	out->length = (uint32_t)MIN(session->reply_bytes - session->reply_sent, sizeof(out->bytes));
	memcpy(out->bytes, session->reply + session->reply_sent, out->length);
	session->reply_sent += out->length;
	out->more = session->reply_sent < session->reply_bytes;
	if (!out->more)
		drop_reply(session);
	return 0;
}

/* Accounts */

static struct account *account_of(struct ctl_host *host, uint32_t owner)
{
	LIST_EACH (struct account, account, &host->accounts, link)
		if (account->owner == owner)
			return account;
	struct account *account = allocate(sizeof(*account));
	account->owner = owner;
	list_append(&host->accounts, &account->link);
	return account;
}

static void account_free_if_unused(struct ctl_host *host, struct account *account)
{
	if (account->calls || account->waiting || account->sessions.count)
		return;
	list_remove(&host->accounts, &account->link);
	free(account);
}

static size_t held_bytes(const struct ctl_session *session)
{
	const struct job *job = session->watch.view.job;
	return session->request.capacity + session->reply_bytes + (job ? job->bytes + JOB_BYTES : 0);
}

static void charge(struct account *account, struct ctl_session *session)
{
	if (!held_bytes(session))
		return;
	session->account = account;
	account->bytes += held_bytes(session);
	list_append(&account->sessions, &session->link);
}

static void discharge(struct ctl_host *host, struct ctl_session *session)
{
	struct account *account = session->account;
	if (!account)
		return;
	session->account = NULL;
	account->bytes -= held_bytes(session);
	list_remove(&account->sessions, &session->link);
	account_free_if_unused(host, account);
}

static void empty(struct ctl_host *host, struct ctl_session *session)
{
	discharge(host, session);
	drop_reply(session);
	bytes_free(&session->request);
	job_unwatch(&session->watch.view); /* last: it may sleep, and the session may be closed meanwhile */
}

/* The session to evict, or NULL. Half of the budget is reserved for administrators, so users cannot evict theirs. */
static struct ctl_session *choose_victim(const struct ctl_host *host)
{
	const struct account *largest = NULL;
	size_t total = 0;
	LIST_EACH (struct account, account, &host->accounts, link) {
		total += account->bytes;
		bool spared = account->owner == ANY_OWNER && account->bytes <= HELD_BYTES_MAX / 2;
		if (!spared && (!largest || account->bytes > largest->bytes))
			largest = account;
	}
	return largest && total > HELD_BYTES_MAX ? HOLDER(largest->sessions.first, struct ctl_session, link) : NULL;
}

static struct account *take_turn(const struct ctl_call *call)
{
	struct account *account = account_of(call->host, ctl_owner_filter(call));
	account->waiting++;
	while (account->owner != ANY_OWNER && account->calls == CALLS_PER_USER)
		waitq_wait(call->fs->runtime, &account->turn, NEVER);
	account->waiting--;
	account->calls++;
	return account;
}

static void end_turn(struct ctl_host *host, struct account *account)
{
	account->calls--;
	waitq_wake(host->fs->runtime, &account->turn);
	account_free_if_unused(host, account);
	for (struct ctl_session *victim; (victim = choose_victim(host));) {
		victim->evicted = true;
		empty(host, victim);
	}
}

int ctl_ioctl(struct ctl_host *host, struct ctl_session **session, const struct caller *caller, struct inode *inode,
	      unsigned command, const void *in, size_t in_bytes, struct ctl_message *out)
{
	if (command != CTL_SEND && command != CTL_RECEIVE)
		return -ENOTTY;
	if (!*session)
		*session = allocate(sizeof(**session));
	struct ctl_session *open = *session;
	struct ctl_call call = {.host = host, .fs = host->fs, .caller = caller, .inode = inode, .watch = &open->watch};
	struct account *account = take_turn(&call);
	mutex_lock(host->fs->runtime, &open->busy);
	discharge(host, open);
	int result = -ENOBUFS;
	if (!open->evicted)
		result = command == CTL_SEND ? take_piece(open, &call, in, in_bytes) : give_piece(open, out);
	open->evicted = false;
	charge(account, open);
	mutex_unlock(host->fs->runtime, &open->busy);
	end_turn(host, account);
	return result;
}

void ctl_session_close(struct ctl_host *host, struct ctl_session *session)
{
	if (session)
		empty(host, session);
	free(session);
}
