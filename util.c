// SPDX-License-Identifier: MIT
/* Small helpers for time, memory and the kernel's text files. */
#include <linux/magic.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "log.h"
#include "text.h"
#include "util.h"

char *zeroes;

/* Pauses and returns true, unless the time is up. Leaves errno alone. */
bool retry_until(int64_t end)
{
	if (now() >= end)
		return false;
	clock_nanosleep(CLOCK_MONOTONIC, 0, &(struct timespec){ .tv_nsec = 2 * MSEC }, NULL);
	return true;
}

/* State files and `power --seed` depend on these exact results. */
uint64_t hash64(uint64_t value)
{
	for (int round = 0; round < 3; round++) {
		value = (value + 1) * 0x9e3779b97f4a7c15ULL;
		value ^= value >> 32;
	}
	return value;
}

static void *or_die(void *p)
{
	if (!p)
		_exit(fail("out of memory"));
	return p;
}

void *xcalloc(size_t count, size_t size)
{
	return or_die(calloc(count, size));
}

/* Makes room for one more in an array of count, which doubles whenever it is full. */
void *xgrow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : or_die(reallocarray(array, MAX(2 * count, 1), size));
}

char *xvformat(const char *fmt, va_list ap)
{
	char *text;

	return or_die(vasprintf(&text, fmt, ap) < 0 ? NULL : text);
}

char *xformat(const char *fmt, ...)
{
	char *text;
	va_list ap;

	va_start(ap, fmt);
	text = xvformat(fmt, ap);
	va_end(ap);
	return text;
}

/* Address space that costs only the small pages that get written. NULL on failure. */
void *map_anonymous(size_t size, int prot)
{
	void *p = mmap(NULL, size, prot, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (p == MAP_FAILED)
		return NULL;
	madvise(p, size, MADV_NOHUGEPAGE);
	return p;
}

/* Zeroes that children can write for their parent to read. */
void *map_shared(size_t size)
{
	void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	return or_die(p == MAP_FAILED ? NULL : p);
}

/* Opens a file in a mount of its own, attached nowhere, of one of the kernel's file systems. */
int open_unmounted(const char *type, const char *path, int flags)
{
	int context = (int)syscall(SYS_fsopen, type, KFSOPEN_CLOEXEC), root = -1, fd = -1, err;

	if (context >= 0 && !syscall(SYS_fsconfig, context, KFSCONFIG_CMD_CREATE, NULL, NULL, 0))
		root = (int)syscall(SYS_fsmount, context, KFSMOUNT_CLOEXEC, 0);
	if (root >= 0)
		fd = openat(root, path, flags | O_CLOEXEC);
	err = root < 0 ? ENOENT : errno;
	close(root);
	close(context);
	errno = err;
	return fd;
}

static bool is_mounted(const char *point, long magic)
{
	struct statfs fs;

	return !statfs(point, &fs) && (long)fs.f_type == magic;
}

/* As open(). For root, a path under /sys or /proc works even where nothing is mounted there. */
static int open_formatted(int flags, const char *fmt, va_list ap)
{
	char path[PATH_MAX];
	int fd;

	vsnprintf(path, sizeof(path), fmt, ap);
	fd = open(path, flags | O_CLOEXEC);
	if (fd >= 0 || errno != ENOENT)
		return fd;
	if (path_contains("/sys", path) && !path_contains("/sys/fs/cgroup", path) &&
	    !is_mounted("/sys", SYSFS_MAGIC))
		return open_unmounted("sysfs", path + strlen("/sys/"), flags);
	if (path_contains("/proc", path) && !is_mounted("/proc", PROC_SUPER_MAGIC))
		return open_unmounted("proc", path + strlen("/proc/"), flags);
	errno = ENOENT;
	return -1;
}

int open_path(int flags, const char *path_fmt, ...)
{
	va_list ap;
	int fd;

	va_start(ap, path_fmt);
	fd = open_formatted(flags, path_fmt, ap);
	va_end(ap);
	return fd;
}

bool path_exists(const char *path_fmt, ...)
{
	va_list ap;
	int fd;

	va_start(ap, path_fmt);
	fd = open_formatted(O_PATH, path_fmt, ap);
	va_end(ap);
	/* Only a clear no counts: running out of descriptors must not make a device vanish. */
	return fd < 0 ? errno != ENOENT && errno != ENOTDIR && errno != ENODEV : !close(fd);
}

/* Reads the start of a file as a string, without its last newline. Empty on failure. */
ssize_t read_text(char *buf, size_t size, const char *path_fmt, ...)
{
	ssize_t len;
	va_list ap;
	int fd;

	va_start(ap, path_fmt);
	fd = open_formatted(O_RDONLY, path_fmt, ap);
	va_end(ap);
	buf[0] = '\0';
	if (fd < 0)
		return -errno;
	len = read(fd, buf, size - 1);
	if (len < 0)
		len = -errno;
	else if (len > 0)
		buf[buf[len - 1] == '\n' ? len - 1 : len] = '\0';
	close(fd);
	return len;
}

int write_text(const char *text, const char *path_fmt, ...)
{
	va_list ap;
	int fd, err;

	va_start(ap, path_fmt);
	fd = open_formatted(O_WRONLY, path_fmt, ap);
	va_end(ap);
	if (fd < 0)
		return -errno;
	err = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return err;
}

/* Returns the next name in a folder that is not hidden. At the end, or for NULL, closes it. */
const char *dir_next(DIR *dir)
{
	const struct dirent *entry;

	if (!dir)
		return NULL;
	while ((entry = readdir(dir)))
		if (entry->d_name[0] != '.')
			return entry->d_name;
	closedir(dir);
	return NULL;
}

DIR *dir_open(const char *path_fmt, ...)
{
	va_list ap;
	int fd;

	va_start(ap, path_fmt);
	fd = open_formatted(O_RDONLY | O_DIRECTORY, path_fmt, ap);
	va_end(ap);
	return fd < 0 ? NULL : fdopendir(fd);
}

static int compare_ints(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Counts the entries named prefix, number, suffix. The caller frees their sorted numbers. */
int list_numbered(const char *path, const char *prefix, const char *suffix, int **numbers)
{
	DIR *dir = dir_open("%s", path);
	size_t skip = strlen(prefix);
	const char *name;
	int count = 0;

	*numbers = xcalloc(1, sizeof(int));
	while ((name = dir_next(dir))) {
		unsigned long number;
		char *end;

		if (strncmp(name, prefix, skip))
			continue;
		number = strtoul(name + skip, &end, 10);
		if (end > name + skip && !strcmp(end, suffix) && number <= INT_MAX)
			APPEND(*numbers, count) = (int)number;
	}
	qsort(*numbers, count, sizeof(int), compare_ints);
	return count;
}

/* Whether path is dir or lies under it. Both are absolute and canonical. */
bool path_contains(const char *dir, const char *path)
{
	size_t len = strlen(dir);

	return len == 1 || (!strncmp(dir, path, len) && (!path[len] || path[len] == '/'));
}

/* Writes past the limit would fail, long after `add`. Returns an exit status. */
int check_file_limit(const char *what, uint64_t size)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) || size <= limit.rlim_cur)
		return 0;
	return fail("%s: needs a file of %" PRIu64 " bytes, but 'ulimit -f' allows only %" PRIu64,
		    what, size, (uint64_t)limit.rlim_cur);
}

/* statx(), for a path or, with "", for fd itself. */
int stat_more(int fd, const char *path, unsigned mask, struct statx *st)
{
	return syscall(SYS_statx, fd, path, *path ? 0 : AT_EMPTY_PATH, mask, st) ? -errno : 0;
}

/* Whether a negative errno speaks of the caller's limits, and not of the file that it asked for. */
bool is_resource_error(int err)
{
	return err == -EMFILE || err == -ENFILE || err == -ENOMEM;
}

/* The magic number of the file system that fd is on, or 0. */
unsigned get_file_system_type(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) ? 0 : (unsigned)fs.f_type;
}

/* Whether fd is on an SMB share, whose locks are mandatory and whose leases are the server's. */
bool is_on_smb(int fd)
{
	unsigned type = get_file_system_type(fd);

	return type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC;
}

/*
 * Waits for the write-back of fd that is in progress, and starts that of its dirty pages. This
 * consumes any write-back error, as fsync() does. Returns 0 or a negative errno.
 */
int start_writeback(int fd)
{
	/* overlayfs has no page cache of its own, so sync_file_range() does nothing there. */
	if (get_file_system_type(fd) == OVERLAYFS_SUPER_MAGIC)
		return fdatasync(fd) ? -errno : 0;
	return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) ?
		       -errno :
		       0;
}

/* Makes the directory entry of the file fd durable. Returns 0 or a negative errno. */
int sync_directory_entry(int fd, int base_fd, const char *directory)
{
	int directory_fd = openat(base_fd, directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = directory_fd < 0 || fsync(directory_fd) ? -errno : 0;

	close(directory_fd);
	/* The directory may be write-only, or its file system may have no fsync() for one. */
	if (err == -EACCES || err == -EINVAL)
		return syncfs(fd) ? -errno : 0;
	return err;
}

/* Whether some user may not read fd. A copy of its contents is then for its owner alone. */
bool is_private_file(int fd)
{
	struct stat st;

	return fstat(fd, &st) || (st.st_mode & 0444) != 0444;
}

/* The number after key in a text of /proc or /sys, or UNSET if the text has no such key. */
int64_t find_field(const char *text, const char *key, int base)
{
	const char *match = strstr(text, key);

	return match ? (int64_t)strtoull(match + strlen(key), NULL, base) : UNSET;
}

/* A text as one word for a shell, with no character that drives a terminal. The caller frees it. */
char *shell_word(const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./";
	static const char escape[] = "'\"$(printf '\\%03o')\"'";
	char *word = xcalloc(strlen(text) + 1, sizeof(escape)), *out;
	const char *quote = !*text || text[strspn(text, plain)] ? "'" : "";

	for (out = stpcpy(word, quote); *text;) {
		size_t length = strchr("\t\n", *text) ?
					1 :
					text_get_printable_length(text, strnlen(text, 4));

		if (*text == '\'')
			out = stpcpy(out, "'\\''");
		else if (length)
			out = mempcpy(out, text, length);
		else
			out += sprintf(out, escape, (unsigned char)*text);
		text += MAX(length, 1U);
	}
	strcpy(out, quote);
	return word;
}

/* The same for a file's name, which no program must take for an option. */
char *shell_quote(const char *file)
{
	char *word = shell_word(file), *path = xformat("%s%s", *file == '-' ? "./" : "", word);

	free(word);
	return path;
}
