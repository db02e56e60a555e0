/* SPDX-License-Identifier: MIT */
#ifndef STACK_H
#define STACK_H

#include "base.h"
#include "mounts.h"

struct layer {
	char name[DISK_NAME_SIZE];
	const char *label; /* for messages */
	dev_t *numbers;	   /* its own, and its partitions' */
	dev_t *lowers;	   /* of the block devices that it uses */
	const char *file;  /* that it serves, until its block devices are among the lowers */
	dev_t file_dev;
	int nr_numbers, nr_lowers;
	bool seen;   /* by stack_walk() */
	bool chosen; /* this and the next are the caller's to use */
	bool precious;
	int64_t token; /* if it is one of ours */
};

struct stack {
	struct layer *layers;
	int count;
};

#define for_each_layer(layer, stack)                                                           \
	for (struct layer *layer = (stack)->layers; layer != (stack)->layers + (stack)->count; \
	     layer++)

void stack_scan(struct stack *stack);
void stack_learn_mounts(struct stack *stack);
struct layer *stack_find(const struct stack *stack, dev_t number);
bool stack_has_mount(const struct layer *layer, const struct mount *mount);
struct layer *stack_named(const struct stack *stack, const char *name);
void stack_walk(struct stack *stack, struct layer *base, void (*fn)(struct layer *, void *),
		void *arg);
const char *stack_label(const char *name);
const char *stack_upper(const char *name);
const char *stack_find_kernel_loop(const struct stat *file);
bool stack_has_kernel_loop(const char *name);
int stack_sync(const char *name, bool flush);
void stack_resume(const char *name);
int stack_remove(const char *name);

#endif
