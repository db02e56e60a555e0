// SPDX-License-Identifier: MIT
/* What `ublk replay` prints: states, failures and counts, as text or as JSON. */
#include "verdict.h"
#include "text.h"

#define LAST_LINES 10
#define MAX_RANGES 8 /* of a torn write */

static const char *mark_of(const struct checks *checks, const char *state)
{
	const struct mark *mark = trace_mark_at(checks->trace, strtoull(state, NULL, 10));

	return mark ? mark->name : NULL;
}

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* A check's output must not drive the terminal. */
static void print_text(const char *text, const char *end)
{
	while (text < end) {
		size_t length = *text == '\t' ? 1 : text_get_printable_length(text, end - text);

		if (length)
			fwrite(text, 1, length, stdout);
		else
			printf("\\x%02x", (unsigned char)*text);
		text += MAX(length, 1U);
	}
}

static void print_last_lines(const char *text, size_t len)
{
	const char *end = text + len - (len && text[len - 1] == '\n'), *line = end;

	for (int lines = 0; line > text && (line[-1] != '\n' || ++lines < LAST_LINES);)
		line--;
	for (const char *stop; len && line <= end; line = stop + 1) {
		stop = memchr(line, '\n', end - line) ?: end;
		fputs("  | ", stdout);
		print_text(line, stop);
		putchar('\n');
	}
}

static void print_word(const char *before, char *word)
{
	printf("%s%s", before, word);
	free(word);
}

static void print_failure(const struct checks *checks, const struct outcome *outcome)
{
	const char *state = checks->census.states[outcome->index].name;
	const char *mark = mark_of(checks, state);

	printf("FAILED %s", state);
	if (mark) {
		fputs(", after the mark '", stdout);
		print_text(mark, mark + strlen(mark));
		putchar('\'');
	}
	if (outcome->timed_out)
		printf(": timed out after %g s\n", (double)checks->timeout / SEC);
	else
		printf(": status %d\n", outcome->status);
	print_last_lines(outcome->output, outcome->len);
	print_word("  ublk replay ", shell_quote(checks->trace->name));
	if (checks->from)
		print_word(" --from ", shell_quote(checks->from));
	printf(" --at %s --", state);
	for (char **word = checks->argv; *word; word++)
		print_word(" ", shell_word(*word));
	putchar('\n');
}

static void print_failure_json(const struct checks *checks, struct outcome *outcome)
{
	const char *state = checks->census.states[outcome->index].name;

	/* A NUL becomes U+FFFD, as other bytes do that are not text. */
	for (size_t i = 0; i < outcome->len; i++)
		outcome->output[i] = outcome->output[i] ?: (char)0xff;
	outcome->output[outcome->len] = '\0';
	json_begin(NULL, '{');
	json_string("state", state);
	json_string("mark", mark_of(checks, state));
	json_number("status", outcome->status);
	json_bool("timed_out", outcome->timed_out);
	json_string("output", outcome->output);
	json_end('}');
}

void verdict_begin(struct verdict *v, const struct checks *checks, bool json)
{
	*v = (struct verdict){ .checks = checks,
			       .json = json,
			       .shows_progress = !checks->has_terminal && isatty(STDERR_FILENO) };
	if (json) {
		json_begin(NULL, '{');
		json_begin("failures", '[');
	}
}

static void clear_progress(const struct verdict *v)
{
	if (v->shows_progress)
		fputs("\r\033[K", stderr);
}

void verdict_add(struct verdict *v, struct outcome *outcome)
{
	v->checked++;
	v->failed += !!outcome->status;
	clear_progress(v);
	if (outcome->status && v->json) {
		print_failure_json(v->checks, outcome);
	} else if (outcome->status) {
		print_failure(v->checks, outcome);
		fflush(stdout);
	}
	if (v->shows_progress)
		fprintf(stderr, "%" PRIu64 " of %" PRIu64 " states checked, %" PRIu64 " failed\r",
			v->checked, v->checks->census.count, v->failed);
}

void verdict_end(const struct verdict *v)
{
	const struct census *census = &v->checks->census;

	clear_progress(v);
	if (v->json) {
		json_end(']');
		json_number("states", (int64_t)v->checked);
		json_number("failed", (int64_t)v->failed);
		json_number("unchecked", (int64_t)(census->found - v->checked));
		json_number("skipped", (int64_t)census->skipped);
		json_bool("cut_short", v->checks->trace->is_cut_short);
		json_end('}');
		return;
	}
	printf("%" PRIu64 " state%s checked, %" PRIu64 " failed", v->checked, plural(v->checked),
	       v->failed);
	if (v->checked < census->found)
		printf("; %" PRIu64 " more not checked", census->found - v->checked);
	if (census->skipped) {
		printf("; %" PRIu64 " skipped before the mark '", census->skipped);
		print_text(census->start, census->start + strlen(census->start));
		putchar('\'');
	}
	putchar('\n');
}

void verdict_list(const struct checks *checks, bool json)
{
	const struct census *census = &checks->census;

	if (json)
		json_begin(NULL, '[');
	for (const struct listed *state = census->states; state != census->states + census->count;
	     state++) {
		if (!json) {
			puts(state->name);
			continue;
		}
		json_begin(NULL, '{');
		json_string("state", state->name);
		json_string("mark", mark_of(checks, state->name));
		json_end('}');
	}
	if (json)
		json_end(']');
	fflush(stdout);
	if (census->skipped)
		notice("%" PRIu64 " state%s skipped before the mark '%s'", census->skipped,
		       plural(census->skipped), census->start);
}

/* Finds the first of the ranges that a write keeps, and returns how many. */
static int kept_ranges(const struct crash *c, const struct crash_state *state, size_t write,
		       struct run ranges[MAX_RANGES + 1])
{
	const struct change *change = &c->at_risk[write];
	enum fate fate = crash_fate(c, state, write);
	int count = 0;

	ranges[0] =
		(struct run){ .start = change->rec.pos, .end = change->rec.pos + change->rec.len };
	if (fate != FATE_TORN)
		return fate == FATE_KEPT;
	for (uint64_t i = 0; i < crash_pieces(change, state->tear) && count <= MAX_RANGES; i++) {
		struct run piece = crash_piece(change, state->tear, i);

		if (!crash_keeps(c, state, write, i))
			continue;
		if (count && ranges[count - 1].end == piece.start)
			ranges[count - 1].end = piece.end;
		else
			ranges[count++] = piece;
	}
	return count;
}

static void explain_write(const struct crash *c, const struct crash_state *state, size_t write,
			  bool json)
{
	static const char *const ops[] = { [RECORD_WRITE] = "write",
					   [RECORD_DISCARD] = "discard",
					   [RECORD_ZEROES] = "write-zeroes" };
	const struct record *rec = &c->at_risk[write].rec;
	struct run ranges[MAX_RANGES + 1];
	int count = kept_ranges(c, state, write, ranges);
	bool torn = count && ranges[0].end - ranges[0].start < rec->len;
	const char *fate = torn ? "torn" : count ? "kept" : "lost";
	char flags[32];

	sprintf(flags, "%s%s%s", ops[rec->kind], rec->flags & RECORD_FUA ? ",fua" : "",
		write < c->nr_completed ? "" : ",in-flight");
	if (json) {
		json_begin(NULL, '{');
		json_string("fate", fate);
		json_number("offset", (int64_t)rec->pos);
		json_number("length", rec->len);
		json_string("flags", flags);
		json_end('}');
		return;
	}
	printf("%s %12" PRIu64 " %10u %s", fate, rec->pos, rec->len, flags);
	for (int i = 0; torn && i < MIN(count, MAX_RANGES); i++)
		printf("%s%" PRIu64 "+%" PRIu64, i ? "," : " keeps ", ranges[i].start,
		       ranges[i].end - ranges[i].start);
	puts(count > MAX_RANGES ? ",..." : "");
}

/* With the cursor at the state. */
void verdict_explain(const struct crash *c, const struct crash_state *state, bool json)
{
	if (json)
		json_begin(NULL, '[');
	for (size_t i = 0; i < c->nr_at_risk; i++)
		explain_write(c, state, i, json);
	if (json)
		json_end(']');
	else if (!c->nr_at_risk)
		notice("every write is durable in that state");
}
