// SPDX-License-Identifier: MIT
/* What /proc says of processes. A pid here is one of /proc's, which may not count as we do. */
#include <ctype.h>
#include <signal.h>
#include <sys/sysmacros.h>

#include "proc.h"
#include "util.h"

#define PF_EXITING	  4
#define MAX_NAMED_HOLDERS 4
#define FIRST_PID_NS	  0xeffffffcU /* the inode of the machine's own PID namespace */

static int pinned = -1;
static pid_t ignored_pid;

/* From now on proc_fopen() works even where nothing is mounted on /proc. */
void proc_pin(void)
{
	if (pinned < 0)
		pinned = open_path(O_PATH, "/proc/self/..");
}

void proc_unpin(void)
{
	close(pinned);
	pinned = -1;
}

FILE *proc_fopen(const char *name)
{
	int fd = pinned < 0 ? open_path(O_RDONLY, "/proc/%s", name) :
			      openat(pinned, name, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : fdopen(fd, "r");
}

pid_t proc_self(void)
{
	char link[16] = "";

	return readlink("/proc/self", link, sizeof(link) - 1) < 0 ? getpid() :
								    (pid_t)strtol(link, NULL, 10);
}

/* Whether a process that we cannot find does not exist. */
bool proc_sees_all(void)
{
	struct stat st;

	return !stat("/proc/self/ns/pid", &st) && st.st_ino == FIRST_PID_NS;
}

/* Whether a link in /proc/PID/fd is named as the node called name, or as a partition of it. */
static bool is_named(const char *link, const char *name)
{
	const char *last = strrchr(link, '/');
	size_t len = strlen(name);

	return last && !strncmp(++last, name, len) &&
	       (!isdigit((unsigned char)name[len - 1]) || !isdigit((unsigned char)last[len]));
}

/* Anyone can give a file that name, or hold the node by O_PATH, whose link grants no access. */
static bool is_really_open(DIR *dir, const char *fd)
{
	struct stat st;

	return !fstatat(dirfd(dir), fd, &st, AT_SYMLINK_NOFOLLOW) &&
	       st.st_mode & (S_IRUSR | S_IWUSR) && !fstatat(dirfd(dir), fd, &st, 0) &&
	       major(st.st_rdev);
}

/*
 * Whether a process has open the node called name or, for "ublkc", any such node. Names come
 * first, since a stat() of all its files could wait on a dead file system.
 */
bool proc_holds(pid_t pid, const char *name)
{
	DIR *dir = dir_open("/proc/%d/fd", pid);
	char link[PATH_MAX];
	const char *fd;

	while ((fd = dir_next(dir))) {
		ssize_t len = readlinkat(dirfd(dir), fd, link, sizeof(link) - 1);

		link[MAX(len, 0)] = '\0';
		if (is_named(link, name) && is_really_open(dir, fd)) {
			closedir(dir);
			return true;
		}
	}
	return false;
}

/* One cheap call, since most processes on a small machine are the kernel's, and have none. */
static bool has_open_files(pid_t pid)
{
	char path[32];
	struct stat st;

	sprintf(path, "/proc/%d/fd", pid);
	return !stat(path, &st) && st.st_size;
}

static bool has_open_node(pid_t pid, const char *name)
{
	return has_open_files(pid) && proc_holds(pid, name);
}

static bool has_mapped_node(pid_t pid, const char *name)
{
	char file_name[24], *line = NULL;
	bool found = false;
	size_t size = 0;
	FILE *maps;

	sprintf(file_name, "%d/maps", pid);
	maps = proc_fopen(file_name);
	if (!maps)
		return false;
	while (!found && getline(&line, &size, maps) > 0)
		found = is_named(line, name);
	free(line);
	fclose(maps);
	return found;
}

/* Lists at most limit other processes that use the node called name. The caller frees *pids. */
static int find_users(const char *name, bool (*uses)(pid_t pid, const char *name), int limit,
		      pid_t **pids)
{
	int count = list_numbered("/proc/self/..", "", "", pids), found = 0;
	pid_t self = proc_self();

	for (int i = 0; i < count && found < limit; i++)
		if ((*pids)[i] != self && (*pids)[i] != ignored_pid && uses((*pids)[i], name))
			(*pids)[found++] = (*pids)[i];
	return found;
}

static const char *describe_users(const char *name, bool (*uses)(pid_t pid, const char *name),
				  pid_t *first)
{
	static char names[MAX_NAMED_HOLDERS * 48];
	int *pids, count = find_users(name, uses, MAX_NAMED_HOLDERS, &pids), len = 0;

	if (count && first)
		*first = pids[0];
	for (int i = 0; i < count; i++) {
		char comm[20];

		read_text(comm, sizeof(comm), "/proc/%d/comm", pids[i]);
		len += sprintf(names + len, "%spid %d (%s)", i ? ", " : "", pids[i], comm);
	}
	free(pids);
	return count ? names : NULL;
}

/* Names the other processes that have a node open. NULL if we can see none. */
const char *proc_holders(const char *name, pid_t *first)
{
	return describe_users(name, has_open_node, first);
}

/* The same for those that have it mapped. */
const char *proc_find_mappers(const char *name)
{
	return describe_users(name, has_mapped_node, NULL);
}

/* Counts all the other processes that have a node open. The caller frees *pids. */
int proc_list_holders(const char *name, pid_t **pids)
{
	return find_users(name, has_open_node, INT_MAX, pids);
}

/*
 * From now on our children do not list this process as a holder. It may have inherited the disk,
 * and to close that could wait for a stalled server.
 */
void proc_ignore_own_files(void)
{
	ignored_pid = proc_self();
}

/* Whether the process that called proc_ignore_own_files() has the node open. */
bool proc_has_inherited(const char *name)
{
	return ignored_pid && proc_holds(ignored_pid, name);
}

/* A number in /proc/PID/status, or UNSET. With many groups, that file has hundreds of KiB. */
int64_t proc_get_status_field(pid_t pid, const char *key, int base)
{
	char name[24], *text = NULL;
	int64_t value = UNSET;
	FILE *file;

	sprintf(name, "%d/status", pid);
	file = proc_fopen(name);
	if (!file)
		return UNSET;
	if (getdelim(&text, &(size_t){ 0 }, '\0', file) > 0)
		value = find_field(text, key, base);
	free(text);
	fclose(file);
	return value;
}

/* True from the moment that kill -9 returns, which is well before the driver notices. */
bool proc_is_doomed(pid_t pid)
{
	return proc_get_status_field(pid, "\nShdPnd:", 16) >> (SIGKILL - 1) & 1;
}

bool proc_descends_from(pid_t pid, pid_t ancestor)
{
	while (pid > 0 && pid != ancestor)
		pid = (pid_t)proc_get_status_field(pid, "\nPPid:", 10);
	return pid > 0;
}

/* Appends a process's children to a list. */
void proc_children(pid_t pid, pid_t **list, int *count)
{
	DIR *tasks = dir_open("/proc/%d/task", pid);
	const char *task;

	while ((task = dir_next(tasks))) {
		char name[64];
		FILE *children;
		pid_t child;

		snprintf(name, sizeof(name), "%d/task/%s/children", pid, task);
		children = proc_fopen(name);
		if (!children)
			continue;
		while (fscanf(children, "%d", &child) == 1)
			APPEND(*list, *count) = child;
		fclose(children);
	}
}

/* Not kill(), which counts pids as our namespace does. Returns whether the signal was sent. */
bool proc_signal(pid_t pid, int sig)
{
	int fd = open_path(O_RDONLY | O_DIRECTORY, "/proc/%d", pid);
	bool sent = fd >= 0 && !syscall(SYS_pidfd_send_signal, fd, sig, NULL, 0);

	close(fd);
	return sent;
}

bool proc_running(pid_t pid)
{
	char stat[128];
	const char *end;

	read_text(stat, sizeof(stat), "/proc/%d/stat", pid);
	end = strrchr(stat, ')');
	return end && end[2] != 'Z' && end[2] != 'X';
}

/* From the start of exit(), which may then wait for a disk. */
bool proc_is_exiting(pid_t pid)
{
	char stat[256];
	const char *end;
	unsigned flags = 0;

	read_text(stat, sizeof(stat), "/proc/%d/stat", pid);
	end = strrchr(stat, ')');
	return end && sscanf(end, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
	       flags & PF_EXITING;
}
