// SPDX-License-Identifier: MIT
/* The settings that every device has, whatever its target. */
#include "settings.h"
#include "log.h"

#define AT(member) offsetof(struct settings, member)

/* clang-format off */
const struct opt settings_options[] = {
	/* name, letter, kind, field, minimum, maximum, initial value, help */
	{ "type", 't', OPT_TEXT, AT(type), .help = "the target; -t may be left out",
	  .placeholder = "TYPE" },
	{ "number", 'n', OPT_DEVICE, AT(id), 0, UBLK_MAX_DEV_ID, UNSET,
	  "device id (default: the first free one)", .placeholder = "ID" },
	{ "queues", 'q', OPT_NUMBER, AT(queues), 1, UBLK_MAX_NR_QUEUES, UNSET,
	  .help = "queues (default: one per usable CPU)" },
	{ "depth", 'd', OPT_NUMBER, AT(depth), 1, UBLK_MAX_QUEUE_DEPTH, 128,
	  .help = "requests in flight per queue (default: 128)" },
	{ "size", 's', OPT_DISK_SIZE, AT(size), 512, MAX_DISK_SIZE, UNSET,
	  .help = "disk size (default: the target's)" },
	{ "inline", 0, OPT_FLAG, AT(serve_inline),
	  .help = "serve one request at a time (default in memory)" },
	{ "no-inline", 0, OPT_NO_FLAG, AT(serve_inline),
	  .help = "keep up to the depth in flight (default otherwise)" },
	{ "poll", 0, OPT_POLL, AT(poll_us), 0, 1000000, POLL_AUTO,
	  .help = "busy-wait for the next request (default: auto)" },
	{ "block-size", 0, OPT_SIZE, AT(block_size), 512, 64 * KIB, UNSET,
	  .help = "logical block size (default: 512, or the backing's)" },
	{ "max-io", 0, OPT_SIZE, AT(max_io), 4 * KIB, UBLK_MAX_IO_BYTES, MIB,
	  "largest request (default: 1M)", .alias = "max_io_buf_bytes" },
	{ "write-cache", 0, OPT_SWITCH, AT(write_cache),
	  .help = "writes need a flush to be durable (default: on for a loop)" },
	{ "read-only", 0, OPT_FLAG, AT(read_only), .help = "refuse writes" },
	{ "no-discard", 0, OPT_FLAG, AT(no_discard),
	  .help = "offer no discard, and keep zeroes allocated" },
	{ "cpus", 0, OPT_CPUS, AT(cpus), .help = "CPUs that the queue threads may use" },
	{ "threads", 0, OPT_NUMBER, AT(threads), 1, 64, 1,
	  .help = "threads per queue (default: 1; Linux 6.16)" },
	{ "debug", 0, OPT_FLAG, AT(debug), .help = "log each request" },
	{ "user_recovery", 'r', OPT_BIT, AT(recovery),
	  .help = "outlive the server: I/O waits for 'ublk recover'" },

	{ "token", 0, OPT_NUMBER, AT(token), .max = INT64_MAX },
	{ "identity", 0, OPT_TEXT, .field = AT(identity) },
	{ "queue-cpus", 0, OPT_TEXT, .field = AT(queue_cpus) },
	{ "runs", 0, OPT_TEXT, .field = AT(runs) },
	{ "attaching", 0, OPT_FLAG, .field = AT(attaching) },
	{},
};
/* clang-format on */

/* Makes set from its records. */
int settings_read(struct settings *set)
{
	return opt_read(settings_options, set, &set->records);
}

/* A size that was typed with a fraction means the whole blocks in it. Returns an exit status. */
int settings_fit_size(int64_t *size, bool has_fraction, int64_t block)
{
	if (*size > block && has_fraction)
		*size -= *size % block;
	if (*size == UNSET || *size % block == 0)
		return 0;
	return misuse("--size %" PRId64 ": must be a multiple of the block size, %" PRId64, *size,
		      block);
}
