// SPDX-License-Identifier: MIT
/* Takes a request through the filters that are active, and keeps those that they hold. */
#include "chain.h"
#include "tables.h"

unsigned chain_active;
static unsigned chain_arrivals, chain_admitters; /* those of them with arrive(); with admit() */

/* Asks the filters again whether they are active. No queue may be running. */
void chain_update(void)
{
	chain_active = chain_arrivals = chain_admitters = 0;
	for_each_filter(flt) {
		unsigned bit = (*flt)->is_active() << (flt - filters);

		chain_active |= bit;
		chain_arrivals |= (*flt)->arrive ? bit : 0;
		chain_admitters |= (*flt)->admit ? bit : 0;
	}
}

void chain_arrive(struct io *io)
{
	io->stage = 0;
	memset(io->notes, 0, sizeof(io->notes));
	for (unsigned left = chain_arrivals; left; left &= left - 1)
		io->notes[__builtin_ctz(left)] = filters[__builtin_ctz(left)]->arrive(&io->req);
}

/* Keeps the list in the order of expiry, which is most often that of arrival. */
static void hold(struct io_list *list, struct io *io)
{
	struct io **link = &list->first;

	if (!list->first || list->last->req.until <= io->req.until) {
		io_list_push(list, io);
		return;
	}
	while ((*link)->req.until <= io->req.until)
		link = &(*link)->next;
	io->next = *link;
	*link = io;
}

/*
 * Goes on from the filter that last held the request, if one did. Returns FILTER_PASS once all
 * have passed it, and otherwise the word of the one that did not.
 */
int chain_start(struct io *io, struct io_list *held)
{
	for (unsigned left = chain_admitters; left; left &= left - 1) {
		int index = __builtin_ctz(left),
		    err = filters[index]->admit(&io->req, io->notes[index]);

		if (err)
			return err;
	}
	for (; filters[io->stage]; io->stage++) {
		const struct filter *flt = filters[io->stage];
		unsigned bit = 1U << io->stage;
		int res;

		if (!(chain_active & bit))
			continue;
		res = flt->start ? flt->start(&io->req, &io->notes[io->stage]) : FILTER_PASS;
		if (res == FILTER_HOLD)
			hold(held, io);
		if (res != FILTER_PASS && res != FILTER_SEE)
			return res;
		io->passed |= bit;
		io->watchers |= res == FILTER_SEE ? bit : 0;
	}
	return FILTER_PASS;
}

/* Shows the bytes to the filters that asked, in the order in which the bytes travel. */
void chain_see(struct io *io)
{
	for (unsigned n = 0; n < MAX_FILTERS; n++) {
		unsigned i = io->req.op == UBLK_IO_OP_WRITE ? n : MAX_FILTERS - 1 - n;

		if (io->watchers >> i & 1)
			io->verdict = filters[i]->see(&io->req, io->notes[i]) ?: io->verdict;
	}
}

/* Tells the filters that passed a request how it ended. Returns what they make of that. */
int chain_end(struct io *io, int err)
{
	for (int i = io->stage; i--;)
		if (io->passed >> i & 1 && filters[i]->end)
			err = filters[i]->end(&io->req, io->notes[i], err);
	io->passed = io->watchers = 0;
	return err;
}
