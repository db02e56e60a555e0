/* SPDX-License-Identifier: MIT */
/* A device as any process knows it: its settings, and what the driver says. */
#ifndef DEVICE_H
#define DEVICE_H

#include "opt.h"

#define POLL_AUTO UNSET

/* All that the state file keeps. They are complete once the server has opened its target. */
struct settings {
	const char *type, *cpus;
	int64_t id, queues, depth, threads;
	int64_t size, block_size, max_io, poll_us;
	bool serve_inline, write_cache, read_only, no_discard, recovery, debug;

	/* These are not options. */
	int64_t token;		/* tells this device from others that have had its id; see dev.c */
	const char *identity;	/* of the user's file that the target opened; see identity.c */
	const char *queue_cpus; /* set_affinity's lists, by queue, each ending in ';' */
	const char *runs;	/* UBLK_RUNS, when the device was added; see teardown.c */
	bool attaching;		/* a recovery may have stopped half way */

	/* Those of the target and the filters too, which get theirs with opt_read(). */
	struct records records;
};

struct dev {
	struct ublksrv_ctrl_dev_info info; /* as the driver last reported it */
	char path[24];			   /* /dev/ublkbN */
	struct settings set;
	const struct target *tgt; /* NULL if we do not know it */
	bool ours;		  /* this tool made it, in whichever release */
	bool has_state;		  /* set came from its state file, and not only from the driver */
	bool served;		  /* or at least, not known not to be */
	pid_t server;		  /* or 0, which for a served device means out of our sight */
};

static inline int dev_id(const struct dev *dev)
{
	return (int)dev->info.dev_id;
}

/* Whether the driver is as in Linux 6.12, which handles a server's death in ways of its own. */
static inline bool dev_has_old_driver(const struct dev *dev)
{
	return !(dev->info.flags & (UBLK_F_PER_IO_DAEMON | UBLK_F_BATCH_IO));
}

static inline const char *dev_name(const struct dev *dev)
{
	return dev->path + strlen("/dev/");
}

#endif
