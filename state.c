// SPDX-License-Identifier: MIT
/*
 * A device's files: ID.state, the server's socket ID.sock, ID.lock for recovery, and the
 * ID.status of status.c.
 *
 * ID.state is a row of records that each end in NUL: "ublk-state=1", then "name=value" for each
 * setting, then "sum=" and 16 hexadecimal digits over all that came before.
 */
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "ctrl.h"
#include "log.h"
#include "settings.h"
#include "state.h"
#include "util.h"

#define DEFAULT_ROOT "/run/ublk"
#define HEADER	     "ublk-state=1"
#define SUM_SIZE     sizeof("sum=0123456789abcdef")
#define MAX_RECORDS  256
#define MAX_SIZE     MIB

static const char *root_override(void)
{
	const char *path = getenv("UBLK_RUN_DIR");

	return path && *path ? path : NULL;
}

const char *state_root(void)
{
	static const char *root;
	const char *path = root_override();
	char cwd[PATH_MAX];

	if (!root && !path)
		root = DEFAULT_ROOT;
	if (!root)
		root = realpath(path, NULL);
	if (!root)
		root = *path != '/' && getcwd(cwd, sizeof(cwd)) ? xformat("%s/%s", cwd, path) :
								  path;
	return root;
}

static char *dir_of(char path[PATH_MAX], uid_t owner)
{
	if (owner && !root_override())
		snprintf(path, PATH_MAX, "%s/user-%u", state_root(), owner);
	else
		snprintf(path, PATH_MAX, "%s", state_root());
	return path;
}

static const char *file_name(char name[24], int id, const char *suffix)
{
	sprintf(name, "%d.%s", id, suffix);
	return name;
}

/* Others may pass through the root, to their own folders, but may not list or lock it. */
int state_open_dir(uid_t owner, bool create)
{
	char path[PATH_MAX];
	int fd;

	if (create && !mkdir(state_root(), 0700))
		chmod(state_root(), 0711);
	else if (create && errno != EEXIST)
		return -errno;
	dir_of(path, owner);
	if (create)
		mkdir(path, 0700);
	fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

/* Makes a user's folder, which only root can. */
int state_grant(uid_t uid, gid_t gid)
{
	int dir, err;

	if (root_override())
		return 0;
	dir = state_open_dir(uid, true);
	if (dir < 0)
		return dir;
	err = fchown(dir, uid, gid) ? -errno : 0;
	close(dir);
	return err;
}

static void format_sum(char sum[SUM_SIZE], const char *text, size_t len)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < len; i++)
		hash = hash64(hash ^ (unsigned char)text[i]);
	sprintf(sum, "sum=%016" PRIx64, hash);
}

/* The caller frees the result. Records that this release does not know are kept. */
char *state_format(struct settings *set, size_t *len)
{
	char sum[SUM_SIZE], *text = NULL;
	FILE *out = open_memstream(&text, len);

	if (!out)
		return NULL;
	fwrite(HEADER, 1, sizeof(HEADER), out);
	opt_write(settings_options, set, &set->records);
	for (int i = 0; i < set->records.count; i++)
		if (records_is_last(&set->records, i))
			fprintf(out, "%s%c", set->records.items[i], '\0');
	fflush(out);
	format_sum(sum, text, *len);
	fwrite(sum, 1, sizeof(sum), out);
	fclose(out);
	return text;
}

/* Whatever it returns, the caller frees set->records. */
int state_parse(struct settings *set, const char *text, size_t len)
{
	char sum[SUM_SIZE];

	*set = (struct settings){ .type = NULL };
	if (len < sizeof(HEADER) + SUM_SIZE || memcmp(text, HEADER, sizeof(HEADER)))
		return -EBADMSG;
	len -= SUM_SIZE;
	format_sum(sum, text, len);
	if (text[len - 1] || memcmp(text + len, sum, SUM_SIZE))
		return -EBADMSG;
	for (size_t at = sizeof(HEADER); at < len && set->records.count < MAX_RECORDS;
	     at += strlen(text + at) + 1)
		records_add(&set->records, "%s", text + at);
	return settings_read(set) || !set->type || set->records.count == MAX_RECORDS ? -EBADMSG : 0;
}

/* Root reads users' files too, so trust nothing about what the name leads to. */
static int load_at(struct settings *set, int dir, uid_t owner, int id)
{
	int fd, err = -EBADMSG;
	char name[24], *text;
	struct stat st;

	fd = openat(dir, file_name(name, id, "state"),
		    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, &st) && S_ISREG(st.st_mode) && st.st_uid == owner && st.st_size < MAX_SIZE) {
		text = xcalloc(1, st.st_size + 1);
		if (read(fd, text, st.st_size) == st.st_size)
			err = state_parse(set, text, st.st_size);
		free(text);
	}
	close(fd);
	return err;
}

int state_load(struct settings *set, uid_t owner, int id)
{
	int dir = state_open_dir(owner, false), err;

	*set = (struct settings){ .type = NULL };
	if (dir < 0)
		return dir;
	err = load_at(set, dir, owner, id);
	close(dir);
	return err;
}

/* The ids for which the caller has a state file. */
int state_ids(int **ids)
{
	char path[PATH_MAX];

	return list_numbered(dir_of(path, geteuid()), "", ".state", ids);
}

/*
 * The lock keeps the removal of one device apart from the start of the next with that id. A user could
 * hold that of their own folder forever, so root does not wait for it.
 */
static int open_locked(uid_t owner, bool create)
{
	int dir = state_open_dir(owner, create);

	if (dir >= 0)
		flock(dir, owner == geteuid() ? LOCK_EX : LOCK_EX | LOCK_NB);
	return dir;
}

static void remove_at(int dir, int id)
{
	static const char *const suffixes[] = { "sock", "lock", "new", "status", "state" };
	char name[24];

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
		unlinkat(dir, file_name(name, id, suffixes[i]), 0);
}

/* Removes the files of the device with this token or, with UNSET, of an id that is not in use. */
void state_remove(uid_t owner, int id, int64_t token)
{
	int dir = open_locked(owner, false);
	struct settings set = { .type = NULL };

	if (dir < 0)
		return;
	if (token == UNSET ?
		    !ctrl_exists(id) :
		    owner != geteuid() || load_at(&set, dir, owner, id) || set.token == token)
		remove_at(dir, id);
	records_free(&set.records);
	close(dir);
}

static int write_at(int dir, struct settings *set)
{
	char new_name[24], name[24];
	size_t len;
	char *text = state_format(set, &len);
	int fd, err = 0;

	if (!text)
		return -ENOMEM;
	unlinkat(dir, file_name(new_name, (int)set->id, "new"), 0);
	fd = openat(dir, new_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	errno = fd < 0 ? errno : ENOSPC; /* which a short write does not set */
	if (fd < 0 || write(fd, text, len) != (ssize_t)len ||
	    renameat(dir, new_name, dir, file_name(name, (int)set->id, "state")))
		err = -errno;
	if (err)
		unlinkat(dir, new_name, 0);
	close(fd);
	free(text);
	return err;
}

static int save(struct dev *dev, bool fresh)
{
	int dir = open_locked(dev->info.owner_uid, true), err = dir;
	char path[PATH_MAX];

	if (dir >= 0) {
		if (fresh)
			remove_at(dir, dev_id(dev));
		err = write_at(dir, &dev->set);
		close(dir);
	}
	if (err)
		return fail("%s: cannot save the device's state: %s; UBLK_RUN_DIR can name another "
			    "folder",
			    dir_of(path, dev->info.owner_uid), strerror(-err));
	return 0;
}

/* The first save of a new device. It clears away the files of an earlier one with its id. */
int state_create(struct dev *dev)
{
	return save(dev, true);
}

int state_save(struct dev *dev)
{
	return save(dev, false);
}

/* Waits for the right to recover a device. A holder removes the file before it lets go. */
int state_lock(int id)
{
	int dir = state_open_dir(geteuid(), true), fd = -1, err = 0;
	struct stat st = { .st_nlink = 0 };
	char name[24];

	if (dir < 0)
		return dir;
	while (!err && !st.st_nlink) {
		close(fd);
		fd = openat(dir, file_name(name, id, "lock"),
			    O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
		if (fd < 0 || flock(fd, LOCK_EX) || fstat(fd, &st))
			err = -errno;
	}
	close(dir);
	return err ? err : fd;
}

void state_unlock(int id, int fd)
{
	char path[PATH_MAX], *lock = xformat("%s/%d.lock", dir_of(path, geteuid()), id);

	unlink(lock);
	close(fd);
	free(lock);
}

/* Makes a server's socket, or connects to it. The folder's path may be too long for an address. */
int state_socket(const struct dev *dev, bool listening, int flags)
{
	struct sockaddr_un addr = { .sun_family = AF_UNIX };
	int dir = state_open_dir(dev->info.owner_uid, false), fd, err;
	char path[PATH_MAX];

	if (dir < 0)
		return dir;
	if (snprintf(addr.sun_path, sizeof(addr.sun_path), "%s/%u.sock",
		     dir_of(path, dev->info.owner_uid),
		     dev->info.dev_id) >= (int)sizeof(addr.sun_path))
		sprintf(addr.sun_path, "/proc/self/fd/%d/%u.sock", dir, dev->info.dev_id);
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
	if (listening) {
		unlink(addr.sun_path);
		err = fd < 0 || bind(fd, (struct sockaddr *)&addr, sizeof(addr)) || listen(fd, 16);
	} else {
		err = fd < 0 || connect(fd, (struct sockaddr *)&addr, sizeof(addr));
	}
	err = err ? -errno : 0;
	if (err)
		close(fd);
	close(dir);
	return err ? err : fd;
}
