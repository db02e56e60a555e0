// SPDX-License-Identifier: MIT
/*
 * `ublk run`: a disk for as long as a command runs.
 *
 *	ublk run	the process that the caller sees, signals and may kill
 *	  keeper	outside the caller's process group; adds the disk, and always removes it
 *	    command	in the caller's process group, and in a mount namespace of its own
 *	    server
 */
#include "bounded.h"
#include "cmd.h"
#include "dev.h"
#include "fds.h"
#include "listing.h"
#include "proc.h"
#include "program.h"
#include "rpc.h"
#include "tables.h"
#include "teardown.h"

/*
 * Passes signals on to a child until it ends. Others may end meanwhile. The keeper also gives its
 * command's pid in /proc: a process that waits for a hung disk can neither die nor finish exiting.
 */
static int follow(pid_t child, pid_t command)
{
	static const struct timespec interval = { .tv_sec = 1 };
	int status = UNSET;

	while (status == UNSET) {
		siginfo_t info;
		int sig = sigtimedwait(&awaited_signals, &info, command ? &interval : NULL);

		if (sig == ORPHANED)
			return EXIT_FAILURE;
		if (sig > 0 && sig != SIGCHLD && sig != CANCELLED &&
		    !signal_has_reached_program(sig, info.si_code)) {
			kill(child, sig);
			if (sig == SIGHUP)
				kill(child, SIGCONT);
		}
		if (!command && signal_is_fatal(sig))
			kill(child, CANCELLED);
		if (command && (sig == CANCELLED || (sig < 0 && proc_is_exiting(command))))
			teardown_unblock();
		status = program_reap(child);
	}
	return status;
}

/* The command was never started, so the disk's trace must not replace an older one. */
static int cancel_disk(void *id)
{
	struct dev dev;

	return dev_require(&dev, *(int *)id) ||
	       rpc_call(&dev, (const char *[]){ CANCEL, NULL }, -1);
}

static int keep(struct addition *add, char **words, pid_t parent)
{
	struct program command;
	struct fleet fleet;
	bool is_started;
	int status;

	program_become_keeper(&add->dev.set);
	if (program_fork(&command, words, (int)add->count, -1) || getppid() != parent)
		return EXIT_FAILURE;
	status = fleet_add(&fleet, add);
	fleet_release(&fleet, !status);
	if (status)
		return status;
	for (int i = 0; add->verbose && i < fleet.count; i++)
		listing_show((int)fleet.disks[i].dev_id);
	fflush(stdout);
	teardown_init(&fleet, add->dev.set.token);

	is_started = getppid() == parent && program_start(&command, &fleet);
	status = is_started ? follow(command.child, command.pid) :
			      fail("%s: was not started", words[0]);
	if (tables_has_file(&add->dev.set) && (!is_started || !program_has_run(&command)))
		bounded(cancel_disk, &fleet.disks[0].dev_id);
	return teardown(command.ns, false) && !status ? EXIT_FAILURE : status;
}

static int run(struct args *args)
{
	static struct addition add;
	pid_t parent = getpid(), keeper;
	int status = add_prepare(&add, &args->values, args->size_has_fraction);

	if (status)
		return status;
	if (!args->words[0])
		return misuse("run: no command given; put it after --");
	if (add.dev.set.debug)
		add.log_fd = fds_spare(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 3));
	program_block_signals();
	keeper = fork();
	if (!keeper) {
		status = keep(&add, args->words, parent);
		_exit(status < 0 ? EXIT_FAILURE : status);
	}
	return keeper < 0 ? fail("cannot start a process: %s", strerror(errno)) : follow(keeper, 0);
}

const struct command cmd_run = {
	.name = "run",
	.usage = "TARGET [FILE] [OPTIONS] -- COMMAND...",
	.summary = "Give COMMAND a disk, in UBLK_DEV, for as long as it runs",
	.takes = TAKES_SETTINGS | TAKES_PROGRAM,
	.options = { add_options },
	.max_words = INT_MAX,
	.run = run,
};
