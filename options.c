// SPDX-License-Identifier: MIT
/* Reading a command line, and help, from the tables of a command, the targets and the filters. */
#include <getopt.h>

#include "options.h"
#include "parse.h"
#include "settings.h"
#include "tables.h"

#define MAX_ROWS  96
#define LONG_ONLY 256 /* plus its row: what getopt returns for an option with no letter */
#define NAME_SIZE 32

/* clang-format off */
static const struct opt device_option[] = {
	{ "number", 'n', OPT_DEVICE, .max = UBLK_MAX_DEV_ID,
	  .help = "0, ublkb0, /dev/ublkb0 or a link to it; -n may be left out" },
	{},
};

static const struct opt help_option[] = {
	{ "help", 'h', OPT_FLAG, .help = "print this help" },
	{},
};

/* Flags of losetup and rublk that people try here. */
static const struct {
	const char *names[3];
	const char *advice;
} foreign_flags[] = {
	{ { "--sizelimit" }, "use --size" },
	{ { "--sector-size", "--logical-block-size" }, "use --block-size" },
	{ { "--io-buf-size" }, "use --max-io" },
	{ { "--readonly" }, "use --read-only" },
	{ { "--direct-io" }, "add and run take it, with no value" },
	{ { "-P", "--partscan" }, "leave it out: partitions are always scanned" },
	{ { "--show", "--quiet" }, "leave it out: add always prints the path, and nothing else" },
	{ { "--find" }, "leave it out: without -n, add takes the first free id" },
	{ { "-L", "--nooverlap" }, "leave it out: overlapping writers are always refused" },
	{ { "-d", "--detach" }, "use 'ublk del DEVICE'" },
	{ { "-D", "--detach-all" }, "use 'ublk del -a'" },
	{ { "-a", "-l", "--list" }, "use 'ublk list'" },
	{ { "-J" }, "use 'ublk list --json'" },
	{ { "-c", "--set-capacity" }, "use 'ublk resize DEVICE'" },
};
/* clang-format on */

/* One command line, as it is read. */
struct parser {
	const struct command *cmd;
	struct args *args;
	struct row {
		const struct opt *opt;
		const struct target *tgt; /* the only one that has this setting, or NULL */
		const char *given;	  /* its value as typed, or "" */
	} rows[MAX_ROWS];
	size_t nr_rows;

	/* For getopt_long() */
	char letters[3 * MAX_ROWS];
	struct option longs[4 * MAX_ROWS];
	char names[4 * MAX_ROWS][NAME_SIZE];
	size_t nr_longs;
};

#define for_each_row(r, p) for (struct row *r = (p)->rows; r < (p)->rows + (p)->nr_rows; r++)

static bool takes(const struct parser *p, enum takes what)
{
	return (p->cmd->takes & what) == what;
}

static void add_rows(struct parser *p, const struct opt *table, const struct target *tgt)
{
	for_each_opt(opt, table)
		if (opt->help && p->nr_rows < MAX_ROWS)
			p->rows[p->nr_rows++] = (struct row){ opt, tgt, NULL };
}

static void find_rows(struct parser *p)
{
	if (takes(p, TAKES_DEVICE))
		add_rows(p, device_option, NULL);
	if (takes(p, TAKES_SETTINGS)) {
		add_rows(p, settings_options, NULL);
		for_each_filter(flt)
			add_rows(p, (*flt)->options, NULL);
	}
	for (size_t i = 0; i < ARRAY_SIZE(p->cmd->options); i++)
		add_rows(p, p->cmd->options[i], NULL);
	for_each_target(tgt) {
		if (takes(p, TAKES_SETTINGS))
			add_rows(p, (*tgt)->options, *tgt);
		if (takes(p, TAKES_CHANGES))
			add_rows(p, (*tgt)->recover_options, NULL);
	}
	add_rows(p, help_option, NULL);
}

static int code_of(const struct parser *p, const struct row *row)
{
	return row->opt->letter ? row->opt->letter : LONG_ONLY + (int)(row - p->rows);
}

static struct row *row_named(struct parser *p, const char *name)
{
	for_each_row(row, p)
		if (name && !strcmp(row->opt->name, name))
			return row;
	return NULL;
}

static int has_arg(const struct opt *opt)
{
	if (opt->kind == OPT_FLAG || opt->kind == OPT_NO_FLAG)
		return no_argument;
	return opt->kind == OPT_BIT ? optional_argument : required_argument;
}

/* Adds a long name in both spellings, with '-' and with '_'. */
static void add_long(struct parser *p, const struct row *row, const char *name)
{
	for (const char *sep = strpbrk(name, "-_") ? "-_" : "-"; *sep; sep++) {
		char *copy = strcpy(p->names[p->nr_longs], name);

		for (char *c = copy; (c = strpbrk(c, "-_")); c++)
			*c = *sep;
		p->longs[p->nr_longs++] =
			(struct option){ copy, has_arg(row->opt), NULL, code_of(p, row) };
	}
}

static void build_grammar(struct parser *p)
{
	char *letters = stpcpy(p->letters, "+:");

	for_each_row(row, p) {
		const struct opt *opt = row->opt;

		if (row_named(p, opt->name) != row) /* two targets may share an option */
			continue;
		add_long(p, row, opt->name);
		if (opt->alias)
			add_long(p, row, opt->alias);
		if (opt->letter)
			letters += sprintf(letters, "%c%.*s", opt->letter, has_arg(opt), "::");
	}
}

/* Keeps them sorted, and each once. */
static void add_device_id(struct args *args, int id)
{
	int at = 0;

	while (at < args->nr_ids && args->ids[at] < id)
		at++;
	if (at < args->nr_ids && args->ids[at] == id)
		return;
	memmove(args->ids + at + 1, args->ids + at, (args->nr_ids++ - at) * sizeof(int));
	args->ids[at] = id;
}

static int check_repeat(struct parser *p, const struct opt *opt, const char *arg, const char *value)
{
	const char *before = records_get(&p->args->values, opt_key(opt));

	for_each_row(row, p) {
		const char *given = row->given;

		if (given && !strcmp(opt_key(row->opt), opt_key(opt)) &&
		    (strcmp(before ? before : "", value) || (*given == '+') != (*arg == '+')))
			return misuse("--%s%s%s and --%s%s%s: two values for one setting",
				      row->opt->name, *given ? " " : "", given, opt->name,
				      *arg ? " " : "", arg);
	}
	return 0;
}

static int set_option(struct parser *p, struct row *row, const char *arg)
{
	const struct opt *opt = row->opt;
	struct args *args = p->args;
	char number[24] = "";
	const char *text = opt->kind >= OPT_TEXT && arg ? arg : number;
	int64_t value = 0;
	int status = opt_parse(opt, arg, &value);

	if (status || opt->field == OPT_IGNORED)
		return status;
	if (opt == device_option)
		add_device_id(args, (int)value);
	if (opt == device_option && takes(p, TAKES_DEVICES))
		return 0;
	if (value != UNSET)
		sprintf(number, "%" PRId64, value);
	status = check_repeat(p, opt, arg ? arg : "", text);
	row->given = arg ? arg : "";
	if (!status && *text)
		records_add(&args->values, "%s=%s", opt_key(opt), text);
	if (opt->kind == OPT_DISK_SIZE || opt->kind == OPT_NEW_SIZE) {
		args->size_has_fraction = strchr(row->given, '.');
		args->size_is_extra = *row->given == '+';
	}
	return status;
}

static int check_target(struct parser *p)
{
	struct records *values = &p->args->values;
	const char *type;

	for_each_target(tgt)
		if (takes(p, TAKES_SETTINGS) && !records_get(values, "type") && (*tgt)->operand &&
		    records_get(values, (*tgt)->operand))
			records_add(values, "type=%s", (*tgt)->name);
	type = records_get(values, "type");
	if (!type)
		return 0;
	if (!target_by_name(type))
		return misuse("--type '%s': expected %s", type, target_names());
	for_each_row(row, p)
		if (row->given && row->tgt &&
		    !opt_find(target_by_name(type)->options, row->opt->name))
			return misuse("--%s: an option of %s, not of %s", row->opt->name,
				      row->tgt->name, type);
	return 0;
}

/* What to use in place of another tool's flag, or NULL. */
const char *options_advice(const char *flag)
{
	size_t len = flag[0] && flag[1] == '-' ? strcspn(flag, "=") : 2;

	for (size_t i = 0; i < ARRAY_SIZE(foreign_flags); i++) {
		const char *const *names = foreign_flags[i].names;

		for (size_t j = 0; j < ARRAY_SIZE(foreign_flags[i].names) && names[j]; j++)
			if (strlen(names[j]) == len && !strncmp(names[j], flag, len))
				return foreign_flags[i].advice;
	}
	return NULL;
}

static int refuse_option(const char *word, const char *command)
{
	char letter[] = { '-', (char)optopt, '\0' };
	const char *advice = options_advice(word[1] == '-' ? word : letter);

	if (advice)
		return misuse("%s: not an option of %s; %s", word, command, advice);
	return misuse("%s: not an option of %s; see 'ublk help %s'", word, command, command);
}

static bool is_keyword(const struct command *cmd, const char *word)
{
	for (const char *const *keyword = cmd->keywords; keyword && *keyword; keyword++)
		if (!strcmp(*keyword, word))
			return true;
	return false;
}

/* The option that a bare word is a value of, as in `add loop FILE` or `del 0`, or NULL. */
static struct row *implied_option(struct parser *p, const char *word)
{
	const struct records *values = &p->args->values;
	const char *type = records_get(values, "type");
	const struct target *tgt = target_by_name(type);
	int64_t id;

	/* A command that has words of its own is the judge of what names no device. */
	if (takes(p, TAKES_DEVICE) && p->cmd->max_words &&
	    (is_keyword(p->cmd, word) || (p->args->nr_ids && !takes(p, TAKES_DEVICES)) ||
	     (word == p->args->words[0] && parse_device(word, &id) == -EINVAL)))
		return NULL;
	if (takes(p, TAKES_DEVICE))
		return row_named(p, "number");
	if (takes(p, TAKES_SETTINGS) && tgt && tgt->operand && !records_get(values, tgt->operand))
		return row_named(p, tgt->operand);
	if (takes(p, TAKES_TARGET) && target_by_name(word) && !(type && takes(p, TAKES_PROGRAM)))
		return row_named(p, "type");
	return NULL;
}

/* Takes for options what it can of the words, which may have come before the type. */
static int take_words(struct parser *p)
{
	char **to = p->args->words;
	int status = 0;

	for (char **word = to; *word && !status; word++) {
		struct row *row = implied_option(p, *word);

		if (row)
			status = set_option(p, row, *word);
		else
			*to++ = *word;
	}
	*to = NULL;
	return status;
}

static int take_option(struct parser *p, int code, const char *word, char **argv)
{
	const char *arg = optarg, *next = argv[optind];
	struct row *found = NULL;
	int64_t size;

	for_each_row(row, p)
		if (!found && code_of(p, row) == code)
			found = row;
	if (code == ':')
		return misuse("%s: needs a value", word);
	if (!found)
		return refuse_option(word, argv[0]);
	/* To losetup, -b is the block size, and -f takes no value. */
	if (code == 'b' && next && !parse_size(next, false, &size))
		return misuse("-b %s: -b is --batch-io here; use --block-size %s", next, next);
	if (code == 'f' && *arg == '-' && options_advice(arg))
		return misuse("-f %s: -f is --file here, and for %s, %s", arg, arg,
			      options_advice(arg));
	if (found->opt->kind == OPT_BIT && !arg && next &&
	    (!strcmp(next, "0") || !strcmp(next, "1")))
		arg = argv[optind++];
	return set_option(p, found, arg);
}

/* argv[0] is the command's name, and argv ends in NULL. Words may stand among the options. */
int options_parse(struct args *args, const struct command *cmd, int argc, char **argv)
{
	struct parser p = { .cmd = cmd, .args = args };
	bool program = takes(&p, TAKES_PROGRAM);
	int at, nr_words = 0, status = 0;

	*args = (struct args){ .words = xcalloc(argc, sizeof(char *)),
			       .ids = xcalloc(argc, sizeof(int)) };
	find_rows(&p);
	build_grammar(&p);

	for (optind = 0; !status && (at = MAX(optind, 1)) < argc;) {
		int code = getopt_long(argc, argv, p.letters, p.longs, NULL);
		bool rest = optind > at; /* after "--" */
		struct row *row;

		if (code != -1)
			status = take_option(&p, code, argv[at], argv);
		else if (program && !rest && (row = implied_option(&p, argv[at])))
			status = set_option(&p, row, argv[optind++]);
		else
			while (optind < argc && (rest || program || optind == at))
				args->words[nr_words++] = argv[optind++];
	}
	if (!status && !program)
		status = take_words(&p);
	return status ? status : check_target(&p);
}

/* Lists a command's options: those of one target or, with NULL, all the others. */
void options_help(const struct command *cmd, const struct target *tgt)
{
	struct parser p = { .cmd = cmd };

	find_rows(&p);
	for_each_row(row, &p) {
		const struct opt *opt = row->opt;
		int width;

		if (row->tgt != tgt)
			continue;
		width = opt->letter ? printf("  -%c, ", opt->letter) : printf("      ");
		width += printf("--%s", opt->name);
		if (opt->alias)
			width += printf(", --%s", opt->alias);
		if (has_arg(opt))
			width += printf(" %s", opt_placeholder(opt));
		if (width > 24)
			printf("\n%25s%s\n", "", opt->help);
		else
			printf("%*s%s\n", 25 - width, "", opt->help);
	}
}
