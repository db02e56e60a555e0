// SPDX-License-Identifier: MIT
/* JSON on standard output. A key is NULL outside an object; NULL and UNSET print as null. */
#include <wchar.h>

#include "json.h"
#include "text.h"

static bool need_comma;
static unsigned depth;

static void begin_value(const char *key)
{
	if (need_comma)
		putchar(',');
	if (key)
		printf("\"%s\":", key);
	need_comma = true;
}

void json_begin(const char *key, char bracket)
{
	begin_value(key);
	putchar(bracket);
	need_comma = false;
	depth++;
}

/* The outermost bracket also ends the line. */
void json_end(char bracket)
{
	putchar(bracket);
	need_comma = --depth;
	if (!depth)
		putchar('\n');
}

/* A byte that is not UTF-8 becomes U+FFFD. main() has chosen a UTF-8 locale. */
void json_string(const char *key, const char *value)
{
	begin_value(key);
	if (!value) {
		fputs("null", stdout);
		return;
	}
	putchar('"');
	while (*value) {
		wchar_t c;
		ssize_t len = (ssize_t)mbrtowc(&c, value, strnlen(value, 4), &(mbstate_t){ 0 });

		if (len < 0)
			fputs("\\ufffd", stdout);
		else if (c == '"' || c == '\\')
			printf("\\%c", *value);
		else if (!text_get_printable_length(value, len))
			printf("\\u%04x", (unsigned)c);
		else
			fwrite(value, 1, len, stdout);
		value += MAX(len, 1);
	}
	putchar('"');
}

void json_number(const char *key, int64_t value)
{
	begin_value(key);
	if (value == UNSET)
		fputs("null", stdout);
	else
		printf("%" PRId64, value);
}

void json_bool(const char *key, int64_t value)
{
	begin_value(key);
	fputs(value == UNSET ? "null" : value ? "true" : "false", stdout);
}

void json_fraction(const char *key, double value)
{
	begin_value(key);
	printf("%g", value);
}
