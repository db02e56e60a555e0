// SPDX-License-Identifier: MIT
/*
 * One job of `ublk replay`: a keeper with one disk, which takes states from a shared list and runs
 * the check on each. Only a check that leaves something behind pays for a teardown.
 */
#include <poll.h>
#include <sys/mount.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "bounded.h"
#include "checker.h"
#include "ctrl.h"
#include "dev.h"
#include "disk.h"
#include "fds.h"
#include "hush.h"
#include "node.h"
#include "parse.h"
#include "proc.h"
#include "program.h"
#include "rpc.h"
#include "save.h"
#include "teardown.h"

/* Statuses of rewind_disk() and confirm_disk(). */
enum { BUSY = 3, DELETED, DIED };

static const struct checks *checks;
static struct addition wanted, add;
static struct dev *const dev = &add.dev;
static struct fleet fleet;
static struct program program = { .socket = -1, .ns = -1 };
static struct outcome outcome;
static const char *state;
static int signals;
static bool cancelled, is_ruined, has_died;

static int hush(UNUSED void *arg)
{
	return hush_disk(dev);
}

static int add_disk(void)
{
	int status;

	add = wanted;
	fds_unspare(checks->trace->fd);
	status = fleet_add(&fleet, &add);
	fleet_release(&fleet, !status);
	fds_spare(checks->trace->fd);
	if (status)
		return status;
	dev->served = true;
	teardown_init(&fleet, dev->set.token);
	return checks->is_intact(true) ? bounded(hush, NULL) : EXIT_FAILURE;
}

static int show_state(void)
{
	const struct trace *trace = checks->trace;
	const char *words[] = { REWIND, state, xformat("%" PRIu64, trace->count),
				xformat("%" PRIu64, trace->lag), NULL };
	int64_t reached = UNSET, moment = strtoll(state, NULL, 10);
	int status = 0;

	while (!status && reached != moment) {
		struct rpc rpc;

		if (reached != UNSET)
			bounded_progress(reached, moment);
		status = rpc_open(&rpc, dev) || rpc_ask(&rpc, words, trace->fd) ||
			 parse_number(rpc.output, &reached);
		rpc_close(&rpc);
	}
	return status;
}

/* With an argument, returns BUSY at once if the disk is claimed. */
static int rewind_disk(void *hasty)
{
	struct disk disk;
	int fd, status;

	step("opening %s", dev->path);
	fd = hasty ? node_open("block", dev_name(dev), O_RDONLY | O_EXCL) : -1;
	if (hasty && fd < 0)
		return BUSY;
	close(fd);
	if (disk_open(&disk, dev) || disk.claimed)
		return hasty ? BUSY : fail("%s: is %s", dev->path, disk_claimant(dev_name(dev)));
	if (disk_is_dirty(&disk))
		disk_drop_cache(&disk);
	status = show_state();
	if (status)
		return status;
	step("reading the partitions of %s", dev->path);
	if (disk_empty_cache(&disk, dev))
		return EXIT_FAILURE;
	ioctl(disk.fds[0], BLKROSET, &(int){ 0 });
	disk_close(&disk);
	disk_scan_partitions(dev);
	return node_make_disk(dev_name(dev));
}

/* Whether anything descends from us but our server. */
static bool has_leftovers(void)
{
	pid_t *children = NULL;
	int count = 0;

	program_reap(0);
	proc_children(proc_self(), &children, &count);
	free(children);
	return count != 1;
}

static void forget_program(void)
{
	close(program.socket);
	close(program.ns);
	program = (struct program){ .socket = -1, .ns = -1 };
}

static int remove_disk(void)
{
	int status;

	close(program.socket);
	program.socket = -1;
	status = dev->served ? teardown(program.ns, false) : 0;
	dev->served = false;
	hush_forget(dev);
	forget_program();
	return status;
}

/* Undoes all that the last check did. If it has ruined the disk, that takes a new one. */
static int rewind_after_check(void)
{
	int status = is_ruined	     ? EXIT_FAILURE :
		     has_leftovers() ? BUSY :
				       bounded(rewind_disk, &status);

	if (status == BUSY) {
		status = teardown(program.ns, true);
		forget_program();
		status = status || bounded(rewind_disk, NULL);
	}
	if (status)
		status = remove_disk() || add_disk() || bounded(rewind_disk, NULL);
	forget_program();
	is_ruined = false;
	return status;
}

static int confirm_disk(UNUSED void *arg)
{
	struct dev found;

	step("asking after %s", dev->path);
	if (ctrl_open())
		return EXIT_FAILURE;
	if (dev_lookup(&found, dev_id(dev)) || found.set.token != dev->set.token)
		return DELETED;
	if (!found.served)
		return DIED;
	proc_signal(found.server, SIGCONT);
	return rpc_call(&found, (const char *[]){ CONFIRM, NULL }, -1);
}

/* A check's verdict counts only if it had the right disk to the end. Returns 0, DIED or 1. */
static int confirm_check(void)
{
	bool in_doubt = outcome.status || checks->trace->disk.image_size || has_leftovers();
	int status = in_doubt ? bounded(confirm_disk, NULL) : 0;

	is_ruined = status;
	if (status == DIED)
		has_died = fail("%s: its server died, so %s is left unchecked", dev->path, state);
	if (!checks->is_intact(false))
		return EXIT_FAILURE;
	return status == DELETED ? 0 : status;
}

/* Keeps the end of the output. Returns whether there may be more at once. */
static bool read_output(struct pollfd *pipe)
{
	char text[OUTPUT_SIZE / 4];
	ssize_t len = read(pipe->fd, text, sizeof(text));
	size_t keep = MIN(outcome.len, (size_t)(OUTPUT_SIZE - MAX(len, 0)));

	if (!len) {
		close(pipe->fd);
		pipe->fd = -1;
	}
	if (len <= 0)
		return false;
	memmove(outcome.output, outcome.output + outcome.len - keep, keep);
	memcpy(outcome.output + keep, text, len);
	outcome.len = keep + len;
	return true;
}

static void take_signals(void)
{
	struct signalfd_siginfo info;

	while (read(signals, &info, sizeof(info)) > 0)
		cancelled |= (int)info.ssi_signo == ORPHANED || (int)info.ssi_signo == CANCELLED ||
			     signal_is_fatal((int)info.ssi_signo);
}

static void await_check(int output)
{
	struct pollfd fds[] = { { signals, POLLIN, 0 }, { output, POLLIN, 0 } };
	int64_t end = checks->timeout ? now() + checks->timeout : INT64_MAX;

	outcome.status = UNSET;
	while (outcome.status == UNSET && !cancelled && now() < end) {
		poll(fds, ARRAY_SIZE(fds), (int)MIN((end - now()) / MSEC + 1, 1000));
		if (fds[1].revents)
			read_output(&fds[1]);
		take_signals();
		outcome.status = program_reap(program.child);
	}
	/* A process that it has left may never stop writing. */
	for (int i = 0; i < 64 && read_output(&fds[1]); i++)
		;
	close(fds[1].fd);
	outcome.timed_out = outcome.status == UNSET;
	SET_DEFAULT(outcome.status, TIMEOUT_STATUS);
}

static int save_failure(void)
{
	char *image = xformat("%s/%s.img", checks->save_dir, state);
	char *log = xformat("%s/%s.log", checks->save_dir, state);
	bool is_private = is_private_file(checks->trace->fd);
	int fd = checks->has_terminal ? -1 : creat(log, is_private ? 0600 : 0666), status = 0;

	if (!checks->has_terminal && write(fd, outcome.output, outcome.len) != (ssize_t)outcome.len)
		status = fail("%s: cannot write: %s", log, strerror(errno));
	close(fd);
	status = status || rewind_after_check() || save_disk(dev_id(dev), image, true, is_private);
	if (status)
		unlink(log);
	free(image);
	free(log);
	return status;
}

static int fork_check(int *output)
{
	int ends[2] = { -1, -1 }, status;

	if (!checks->has_terminal &&
	    (pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK)))
		return fail("cannot make a pipe: %s", strerror(errno));
	status = program_fork(&program, checks->argv, 1, ends[1]);
	close(ends[1]);
	*output = ends[0];
	return status;
}

static int check_state(bool first, int results)
{
	const struct mark *mark;
	int output = -1, status;

	state = checks->census.states[outcome.index].name;
	mark = trace_mark_at(checks->trace, strtoull(state, NULL, 10));
	setenv("UBLK_STATE", state, 1);
	setenv("UBLK_MARK", mark ? mark->name : "", 1);
	if (first)
		status = fork_check(&output) || add_disk() || bounded(rewind_disk, NULL);
	else
		status = rewind_after_check() || fork_check(&output);
	take_signals();
	if (status || cancelled)
		return status;
	if (!program_start(&program, &fleet))
		return fail("%s: was not started", checks->argv[0]);

	outcome.len = 0;
	await_check(output);
	if (cancelled)
		return 0;
	if (!program_has_run(&program)) {
		fwrite(outcome.output, 1, outcome.len, stderr);
		return EXIT_FAILURE;
	}
	status = confirm_check();
	if (status)
		return status != DIED;
	if (outcome.status && checks->fail_fast)
		checker_stop_all(checks);
	send(results, &outcome, offsetof(struct outcome, output) + outcome.len, MSG_NOSIGNAL);
	return outcome.status && checks->save_dir ? save_failure() : 0;
}

/* Lets each job finish the state that it has. */
void checker_stop_all(const struct checks *all)
{
	STORE_RELEASE(*all->next, all->census.count);
}

/* In a child of its own, until the states run out. Sends an outcome for each to the socket. */
int checker_run(const struct checks *all, const struct addition *disk, int results, pid_t parent)
{
	int status = 0;

	checks = all;
	wanted = *disk;
	wanted.dev.set.token = dev_new_token(disk->dev.tgt);
	program_become_keeper(&wanted.dev.set);
	signals = signalfd(-1, &awaited_signals, SFD_CLOEXEC | SFD_NONBLOCK);
	cancelled = getppid() != parent;
	for (bool first = true; !status && !cancelled; first = false) {
		outcome.index = __atomic_fetch_add(all->next, 1, __ATOMIC_RELAXED);
		if (outcome.index >= all->census.count)
			break;
		status = check_state(first, results);
	}
	if (status)
		checker_stop_all(all);
	return remove_disk() || status || has_died;
}
