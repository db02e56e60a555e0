// SPDX-License-Identifier: MIT
/* Users' text must not forge a line or drive a terminal. main() has chosen a UTF-8 locale. */
#include <wchar.h>

#include "text.h"

/*
 * The length in bytes of the first character of text, which has len bytes. 0 if its first byte must
 * be escaped: that of a C0 or C1 control character, or one that is not UTF-8.
 */
size_t text_get_printable_length(const char *text, size_t len)
{
	wchar_t c;
	ssize_t length = (ssize_t)mbrtowc(&c, text, len, &(mbstate_t){ 0 });

	return length <= 0 || c < ' ' || (c >= 0x7f && c < 0xa0) ? 0 : length;
}
