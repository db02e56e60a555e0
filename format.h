/* SPDX-License-Identifier: MIT */
#ifndef FORMAT_H
#define FORMAT_H

#include "base.h"

int format_check(int fd, const char *file);
int64_t format_find_vhd_footer(int fd);
void format_check_gpt(int fd, const char *file, int64_t start, int64_t block);

#endif
