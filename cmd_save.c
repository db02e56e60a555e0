// SPDX-License-Identifier: MIT
/* `ublk save` */
#include "cmd.h"
#include "save.h"

static const struct opt options[] = {
	{ "force", 0, OPT_FLAG, .help = "replace FILE if it exists" },
	{},
};

static int run(struct args *args)
{
	const char *file = args->words[0];
	bool force;

	if (!file)
		return misuse("save: needs a file to write, after the device");
	if (!strcmp(file, "-"))
		return misuse("save: writes a sparse file, so not to standard output");
	opt_read(options, &force, &args->values);
	return save_disk(args->ids[0], file, force, false);
}

const struct command cmd_save = {
	.name = "save",
	.usage = "DEVICE FILE [--force]",
	.summary = "Write a mem disk, as of one instant, to a sparse image",
	.takes = TAKES_DEVICE,
	.options = { options },
	.max_words = 1,
	.run = run,
};
