/* SPDX-License-Identifier: MIT */
#ifndef UTIL_H
#define UTIL_H

#include <stdarg.h>

#include "base.h"

/* A new element at the end of an array that starts as NULL, to assign to. */
#define APPEND(array, count) \
	(*((array) = xgrow(array, count, sizeof(*(array))), &(array)[(count)++]))

extern char *zeroes; /* in a server, UBLK_MAX_IO_BYTES of them, read-only */

bool retry_until(int64_t end);
uint64_t hash64(uint64_t value);
void *xcalloc(size_t count, size_t size);
void *xgrow(void *array, size_t count, size_t size);
char *xvformat(const char *fmt, va_list ap);
char *xformat(const char *fmt, ...) PRINTF_LIKE(1);
void *map_anonymous(size_t size, int prot);
void *map_shared(size_t size);
int open_unmounted(const char *type, const char *path, int flags);
int open_path(int flags, const char *path_fmt, ...) PRINTF_LIKE(2);
bool path_exists(const char *path_fmt, ...) PRINTF_LIKE(1);
ssize_t read_text(char *buf, size_t size, const char *path_fmt, ...) PRINTF_LIKE(3);
int write_text(const char *text, const char *path_fmt, ...) PRINTF_LIKE(2);
const char *dir_next(DIR *dir);
DIR *dir_open(const char *path_fmt, ...) PRINTF_LIKE(1);
int list_numbered(const char *path, const char *prefix, const char *suffix, int **numbers);
bool path_contains(const char *dir, const char *path);
int check_file_limit(const char *what, uint64_t size);
int stat_more(int fd, const char *path, unsigned mask, struct statx *st);
bool is_resource_error(int err);
unsigned get_file_system_type(int fd);
bool is_on_smb(int fd);
int start_writeback(int fd);
int sync_directory_entry(int fd, int base_fd, const char *directory);
bool is_private_file(int fd);
int64_t find_field(const char *text, const char *key, int base);
char *shell_word(const char *text);
char *shell_quote(const char *file);

#endif
