/* SPDX-License-Identifier: MIT */
/* Walking a bitmap that has a bit for each page, a word at a time. */
#ifndef PAGES_H
#define PAGES_H

#include "base.h"

#define WORD_BITS 64

struct pages {
	uint64_t next, end;
	uint64_t word; /* the number of the word that the walk has reached... */
	uint64_t mask; /* ...and the range's pages in it */
};

static inline bool pages_next(struct pages *at)
{
	uint64_t bit = at->next % WORD_BITS, count;

	if (at->next >= at->end)
		return false;
	count = MIN(at->end - at->next, WORD_BITS - bit);
	at->word = at->next / WORD_BITS;
	at->mask = ~0ULL >> (WORD_BITS - count) << bit;
	at->next += count;
	return true;
}

/* For the pages that a range of bytes touches. The file that uses it defines page_shift. */
#define for_each_word(at, pos, len)                                              \
	for (struct pages at = { .next = (pos) >> page_shift,                    \
				 .end = (((pos) + (len)-1) >> page_shift) + 1 }; \
	     pages_next(&at);)

#endif
