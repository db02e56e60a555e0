// SPDX-License-Identifier: MIT
/* The list of commands, which drives dispatch and help. */
#include <locale.h>
#include <sys/prctl.h>

#include "bounded.h"
#include "fds.h"
#include "isolate.h"
#include "options.h"
#include "server.h"
#include "tables.h"

extern const struct command cmd_add, cmd_del, cmd_list, cmd_recover, cmd_run, cmd_power, cmd_resize,
	cmd_fault, cmd_reset, cmd_save, cmd_mark, cmd_replay, cmd_set_affinity, cmd_features,
	cmd_udev;
static const struct command cmd_help;

static const struct command *const commands[] = {
	&cmd_add,	   &cmd_del,	  &cmd_list,  &cmd_recover, &cmd_run,  &cmd_power,
	&cmd_resize,	   &cmd_fault,	  &cmd_reset, &cmd_save,    &cmd_mark, &cmd_replay,
	&cmd_set_affinity, &cmd_features, &cmd_udev,  &cmd_help,    NULL,
};

static const struct command *find_command(const char *name)
{
	if (!strcmp(name, "--help") || !strcmp(name, "-h"))
		name = "help";
	if (!strcmp(name, "set-affinity"))
		name = "set_affinity";
	for (const struct command *const *cmd = commands; *cmd; cmd++)
		if (!strcmp(name, (*cmd)->name))
			return *cmd;
	return NULL;
}

static int no_such_command(const char *name)
{
	const char *advice = options_advice(name);

	return misuse("%s: no such command; %s", name, advice ? advice : "see 'ublk help'");
}

static int print_overview(void)
{
	puts("Usage: ublk COMMAND [OPTIONS]\n\nCommands:");
	for (const struct command *const *cmd = commands; *cmd; cmd++)
		printf("  %-14s%s\n", (*cmd)->name, (*cmd)->summary);
	puts("\nTargets:");
	for_each_target(tgt)
		printf("  %-14s%s\n", (*tgt)->name, (*tgt)->summary);
	puts("\nExample: ublk add mem -s 2G\nSee 'ublk help COMMAND', 'ublk --version' and ublk(8).");
	return 0;
}

static int print_command(const struct command *cmd, const struct args *args)
{
	const struct target *only = target_by_name(records_get(&args->values, "type"));

	printf("Usage: ublk %s %s\n%s.\n", cmd->name, cmd->usage, cmd->summary);
	if (cmd->details)
		printf("%s.\n", cmd->details);
	putchar('\n');
	options_help(cmd, NULL);
	for_each_target(tgt) {
		if ((cmd->takes & TAKES_SETTINGS) != TAKES_SETTINGS || (only && only != *tgt))
			continue;
		printf("\n-t %s: %s\n", (*tgt)->name, (*tgt)->summary);
		options_help(cmd, *tgt);
	}
	return 0;
}

static int help(struct args *args)
{
	const char *topic = args->words[0];
	const struct command *cmd = topic ? find_command(topic) : &cmd_add;

	if (!topic && !args->values.count)
		return print_overview();
	return cmd ? print_command(cmd, args) : no_such_command(topic);
}

static const struct opt help_options[] = {
	{ "type", 't', OPT_TEXT, .help = "the target to explain", .placeholder = "TYPE" },
	{},
};

static const struct command cmd_help = {
	.name = "help",
	.usage = "[COMMAND | TARGET]",
	.summary = "Explain a command or a target",
	.takes = TAKES_TARGET,
	.options = { help_options },
	.max_words = 1,
	.run = help,
};

static int serve_command(struct dev *dev, struct call *call)
{
	const struct command *cmd = find_command(call->words[0]);

	return cmd && cmd->serve ? cmd->serve(dev, call) : UNSET;
}

static int check_operands(const struct command *cmd, const struct args *args)
{
	if (cmd == &cmd_add && args->words[0] && !records_get(&args->values, "type"))
		return misuse("%s: is not a target; use %s, as in 'ublk add loop FILE'",
			      args->words[0], target_names());
	for (int i = 0; args->words[i]; i++)
		if (i == cmd->max_words)
			return misuse("%s: unexpected argument; usage: ublk %s %s", args->words[i],
				      cmd->name, cmd->usage);
	if ((cmd->takes & TAKES_DEVICES) == TAKES_DEVICE && !args->nr_ids)
		return misuse("no device given: %s needs a device, such as 0 or /dev/ublkb0",
			      cmd->name);
	return cmd->check ? cmd->check(args) : 0;
}

/* A name such as /dev/fd/3 would mean nothing once the caller's descriptors are closed. */
static void spare_files(const struct records *values)
{
	for (int i = 0; i < values->count; i++) {
		const struct opt *opt = tables_find_setting(values->items[i]);

		if (opt && opt->kind == OPT_FILE)
			fds_spare_named(records_get(values, opt->name));
	}
}

static int dispatch(int argc, char **argv)
{
	static struct args args;
	const struct command *cmd;
	int status;

	if (argc < 2)
		return misuse("no command given; see 'ublk help'");
	if (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-v")) {
		if (argc > 2)
			return misuse("%s: unexpected argument", argv[2]);
		puts("ublk " VERSION);
		return 0;
	}
	cmd = find_command(argv[1]);
	if (!cmd)
		return no_such_command(argv[1]);
	status = options_parse(&args, cmd, argc - 1, argv + 1);
	if (status)
		return status;
	if (records_get(&args.values, "help"))
		return print_command(cmd, &args);
	if (check_operands(cmd, &args) || bounded_init())
		return EXIT_USAGE;
	if (cmd->takes & BECOMES_SERVER)
		isolate_executable(argv);
	spare_files(&args.values);
	server_set_commands(serve_command);
	return cmd->run(&args);
}

int main(int argc, char **argv)
{
	int status;

	/* Fill any closed standard descriptor, or a message could land in a disk image. */
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return EXIT_FAILURE;
	setlocale(LC_CTYPE, "C.UTF-8");
	prctl(PR_SET_NAME, "ublk"); /* isolate_executable() loses the name */

	status = dispatch(argc, argv);
	if (fflush(stdout) || ferror(stdout))
		return fail("standard output: cannot write: %s", strerror(errno));
	return status < 0 ? EXIT_FAILURE : status;
}
