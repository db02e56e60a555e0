/* SPDX-License-Identifier: MIT */
/*
 * The interfaces of targets and filters. Each is a constant table at the end of its own file, with
 * one line in tables.c. docs/design.md walks through adding one.
 *
 * A process serves one device, so each keeps what it needs in static variables. Hooks that take a
 * request run on the queue threads, many at once, after its bounds and the disk's read-only status
 * have been checked. The other hooks run one at a time. Those that return an int report their own
 * failures and return an exit status, unless their comment says otherwise.
 */
#ifndef UBLK_H
#define UBLK_H

#include "device.h"
#include "json.h"
#include "log.h"
#include "util.h"

struct request {
	uint64_t pos; /* in bytes, from the start of the disk */
	uint32_t len;
	uint8_t op;	  /* UBLK_IO_OP_* */
	bool durable;	  /* must be on stable storage when it completes */
	bool no_unmap;	  /* zeroes must stay allocated */
	bool quick;	  /* the target expects that its I/O on the file will not have to wait */
	bool bulk;	  /* it is large, and zero copy can move its bytes to or from a file */
	bool faulted;	  /* a write that came back, because its copy to addr had faulted */
	bool is_injected; /* a fault rule or a power cut has failed it */
	bool needs_patch; /* a read for the target's patch() */
	uint32_t
		image_len; /* if not 0, a read takes this much from the image, and not from the file */
	char *addr;	   /* of its bytes, once they have one */
	int64_t until;	   /* for FILTER_HOLD */
	uint64_t round; /* from 1; its thread had all of a round's requests before it served any */
};

/* Where a disk's bytes are. The target's open() fills this in. */
struct backing {
	int fd;			       /* the file that holds them... */
	uint64_t start;		       /* ...from this offset on */
	const struct overlay *overlay; /* for a RAM disk: its store, and any image under that */
	int image_fd;		       /* see image_len; or -1 */
	char *unlocked; /* a mapping of a user's file, which is not ours to lock in memory */
	size_t unlocked_size;
	bool is_cached; /* many requests will get an address */

	bool is_device;		/* it is a block device */
	bool is_recorded;	/* a filter keeps all its history, so it has no power switch */
	bool may_block;		/* I/O on it may have to wait */
	unsigned physical_size; /* of a block */
	unsigned dma_align;	/* what direct I/O on it needs, or 0 */
};

/* The places where `list` lets a target add fields, with the functions of json.h. */
enum view {
	VIEW_SETTINGS, /* the line "settings", and the JSON object too */
	VIEW_OBJECT,   /* only the JSON object */
	VIEW_TARGET,   /* the line "target", which has ublksrv's names */
};

/* A command that a server carries out; see rpc.c. What it prints and reports goes to the caller. */
struct call {
	char **words; /* the command's name, its arguments, and NULL */
	int fd;	      /* that the caller has passed, or -1 */
};

/* What a target's handler returns, unless it fails the request with a negative errno. */
enum {
	REQ_DONE,   /* nothing is left to do; a write's data is dropped */
	REQ_FILE,   /* carry the request out on the backing's file */
	REQ_MEMORY, /* the same, but its bytes are also at req->addr, which is quicker */
};

/*
 * A target says where a request's bytes are. It does not move them, and so knows nothing of the
 * data path or of dispatch. Only name, summary, open, read, write, flush and zero are required.
 */
struct target {
	const char *name;
	const char *summary;
	const struct opt *options; /* its own settings, which it gets with opt_read() */
	const char
		*operand; /* the option that a word after its name gives; it implies the target */
	const struct opt *recover_options; /* the settings that `recover` may change */
	int64_t default_size;		   /* or 0, if grow() finds it */
	bool keeps_data;		   /* in a user's file, which outlives the device */

	/* Before anything is touched. */
	int (*check)(const struct settings *set);
	/*
	 * May complete dev->set, and add to its records with opt_write(). dev->has_state means
	 * recovery. A setting of kind OPT_FILE makes this run in the caller's folder and mounts.
	 */
	int (*open)(struct dev *dev, struct backing *backing);
	/*
	 * Makes room for a disk of *size bytes, or if that is UNSET, sets it. Follows open(), and
	 * is called again, with the queues paused, for each resize and to undo one that failed.
	 */
	int (*grow)(const struct dev *dev, int64_t *size);
	/* After the last request. */
	int (*close)(void);
	/* With the queues paused. Returns UNSET for a command that is not its own. */
	int (*command)(struct dev *dev, struct call *call);
	/* With the queues paused, when the server gets SIGIO, as for a lease. */
	void (*signalled)(const struct dev *dev);

	int (*read)(struct request *req);
	int (*write)(struct request *req);
	int (*flush)(struct request *req);
	int (*zero)(struct request *req); /* discard and write-zeroes */
	/* Once a write's data is in place, before it completes. Returns 0 or a negative errno. */
	int (*written)(struct request *req);
	/* The same for a read that asked for it, whose bytes are then in a buffer at req->addr. */
	int (*patch)(struct request *req);

	/* These run in other commands' processes, whether or not a server lives. */

	/* Returns a descriptor of the backing's file to look at or to sync, or a negative number. */
	int (*reopen)(const struct dev *dev);
	/* Frees what open() made to outlive the server. */
	void (*destroy)(const struct settings *set);
	/* Whether destroy() could do so from this namespace. */
	bool (*can_destroy)(const struct settings *set);
	void (*describe)(const struct dev *dev, enum view view);
};

/* What a filter's start() returns, unless it fails the request with a negative errno. */
enum {
	FILTER_PASS, /* on to the next filter, or to the target */
	FILTER_SEE,  /* the same, and show this filter the bytes */
	FILTER_HOLD, /* ask this filter again at req->until, or sooner if a command comes */
	FILTER_DONE, /* it succeeds, and goes no further; not for a read */
};

/*
 * A filter stands between the queues and any target. While none is active, a request pays one
 * branch for them all. Only name and is_active are required.
 *
 * A filter has a note of its own for each request, which starts as 0.
 */
struct filter {
	const char *name;
	const struct opt *options; /* settings of every target; see opt_read() */

	/* Before anything is touched. May turn on the settings that its own imply. */
	int (*check)(const struct target *tgt, struct settings *set);
	/* After the target's open() and grow(). */
	int (*open)(struct dev *dev, struct backing *backing);
	/* If it is active: the last step of an add before the disk appears, in a control session. */
	int (*begin)(const struct dev *dev);
	/* Undoes begin(), for a disk that nobody has used and that is about to be removed. */
	void (*cancel)(void);
	/* In a recovery, once server_status has what the last server left there. */
	void (*restore)(const struct dev *dev);
	/* Asked after open(), and after each command. */
	bool (*is_active)(void);
	int (*close)(void);
	/* Gets each command first, with the queues running. Returns UNSET to let it go on. */
	int (*intercept)(struct dev *dev, struct call *call);
	/* With the queues paused. Returns UNSET for a command that is not its own. */
	int (*command)(struct dev *dev, struct call *call);

	/* Before any filter can hold the request. Returns its note. */
	uint64_t (*arrive)(const struct request *req);
	/*
	 * Before any filter's start(), and again whenever a held request is offered anew. Returns 0,
	 * or a negative errno to fail it. A filter that has this also has arrive().
	 */
	int (*admit)(struct request *req, uint64_t note);
	int (*start)(struct request *req, uint64_t *note);
	/*
	 * May change a private copy at req->addr: a write's before the target, a read's after it.
	 * Returns 0 or a negative errno.
	 */
	int (*see)(struct request *req, uint64_t note);
	/* For a request that it passed. Gets 0 or a negative errno, and returns that or another. */
	int (*end)(struct request *req, uint64_t note, int err);

	/*
	 * In the process of `del` or `run`: whether it may hold or fail requests on purpose. It is
	 * then sent STAND_DOWN before anything is written back.
	 */
	bool (*has_meddled)(const struct settings *set);
	/* There too: whether it writes a file. It is then sent FINISH after the write-back. */
	bool (*has_file)(const struct settings *set);
	/* In the process of `list`, for every device: adds fields as for VIEW_SETTINGS. */
	void (*describe)(const struct dev *dev);
};

#define STAND_DOWN  "stand-down" /* a command that every filter gets, and none answers */
#define FINISH	    "finish"
#define CANCEL	    "cancel"  /* has each filter's cancel() called */
#define REWIND	    "rewind"  /* between two checks of a replay; it implies STAND_DOWN */
#define CONFIRM	    "confirm" /* after such a check: fails if the disk may have shown it amiss */
#define MAX_FILTERS 6

#endif
