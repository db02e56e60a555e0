// SPDX-License-Identifier: MIT
/* Opening an image that a disk starts from, so that it cannot change under the disk unnoticed. */
#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "disk.h"
#include "fds.h"
#include "identity.h"
#include "image.h"
#include "log.h"
#include "proc.h"
#include "sysfs.h"
#include "util.h"

#define CLAIM_WAIT SEC /* for a server or a writer that is just ending */

/* A claim belongs to one open file. So disks that start from one block device share that. */
static int borrow_claim_from(pid_t pid, const char *identity)
{
	int pidfd = (int)syscall(SYS_pidfd_open, pid, 0), fd = -1;
	int *numbers, count;
	char text[32];

	read_text(text, sizeof(text), "/proc/%d/comm", pid);
	if (strcmp(text, "ublk")) {
		close(pidfd);
		return -1;
	}
	sprintf(text, "/proc/%d/fd", pid);
	count = list_numbered(text, "", "", &numbers);
	for (int i = 0; i < count && fd < 0; i++) {
		fd = (int)syscall(SYS_pidfd_getfd, pidfd, numbers[i], 0);
		if (fd >= 0 &&
		    (fcntl(fd, F_GETFL) & (O_ACCMODE | O_DIRECT | O_NOATIME)) == O_NOATIME &&
		    identity_matches(identity, fd))
			break;
		close(fd);
		fd = -1;
	}
	free(numbers);
	close(pidfd);
	return fd;
}

static int borrow_claim(const char *name, const char *identity)
{
	int *pids, count = proc_list_holders(name, &pids), fd = -1;

	for (int i = 0; i < count && fd < 0; i++)
		fd = borrow_claim_from(pids[i], identity);
	free(pids);
	return fd;
}

/* O_NOATIME means nothing to a block device, so it can mark the claims that may be shared. */
static int claim_device(const char *file, int plain, dev_t number)
{
	char name[DISK_NAME_SIZE] = "", *identity = identity_of(plain);
	int64_t end = now() + CLAIM_WAIT;
	bool busy;
	int fd;

	close(plain);
	sysfs_name_of(number, name);
	do {
		fd = open(fds_path(file), O_RDONLY | O_EXCL | O_NOATIME | O_CLOEXEC);
		if (fd < 0 && errno == EPERM)
			fd = open(fds_path(file), O_RDONLY | O_EXCL | O_CLOEXEC);
		busy = fd < 0 && errno == EBUSY;
		if (busy)
			fd = borrow_claim(name, identity);
	} while (fd < 0 && busy && retry_until(end));
	if (fd < 0)
		fail("%s: is %s", file, busy ? disk_claimant(name) : strerror(errno));
	free(identity);
	return fd;
}

/* Whether another machine may change the file. Only its attributes then show that. */
bool image_is_remote(int fd)
{
	unsigned type = get_file_system_type(fd);

	return is_on_smb(fd) || type == NFS_SUPER_MAGIC || type == V9FS_MAGIC ||
	       type == CEPH_SUPER_MAGIC || type == FUSE_SUPER_MAGIC;
}

/* NFS and SMB grant a lease only under a delegation, which their server may refuse or recall. */
static bool can_lease(int fd)
{
	return !is_on_smb(fd) && get_file_system_type(fd) != NFS_SUPER_MAGIC;
}

/* With a lease, whoever opens the file for writing waits until we have heard of it, by SIGIO. */
static int take_lease(const char *file, int fd, bool *has_lease)
{
	int64_t end = now() + CLAIM_WAIT;
	struct statvfs fs;
	int err;

	do
		err = fcntl(fd, F_SETLEASE, F_RDLCK) ? errno : 0;
	while (err == EAGAIN && retry_until(end));
	*has_lease = !err;
	if (!err || (err != EAGAIN && !fstatvfs(fd, &fs) && fs.f_flag & ST_RDONLY))
		return 0;
	if (err == EAGAIN)
		return fail("%s: is open for writing, so it could change under the disk", file);
	return fail(
		"%s: cannot watch it for writers: %s; use a copy that you own, on a local file system",
		file, strerror(err));
}

/* Returns a descriptor, or -1 after a message. Sets *has_lease if it takes one. */
int image_open(const char *file, bool *has_lease)
{
	int fd = open(fds_path(file), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) || fcntl(fd, F_SETFL, 0))
		return -fail("%s: cannot open: %s", file, strerror(errno));
	if (S_ISBLK(st.st_mode))
		return claim_device(file, fd, st.st_rdev);
	if (!S_ISREG(st.st_mode))
		return -fail("%s: is neither a regular file nor a block device", file);
	return can_lease(fd) && take_lease(file, fd, has_lease) ? -1 : fd;
}

/* Whether no writer has broken the lease. */
bool image_is_leased(int fd)
{
	return fcntl(fd, F_GETLEASE) == F_RDLCK;
}

/* Lets a writer that has broken the lease go on. The image must not be read again. */
void image_release(int fd)
{
	fcntl(fd, F_SETLEASE, F_UNLCK);
}

/* Changes when the image is written. For whenever no lease shows that. The caller frees it. */
char *image_stamp(int fd)
{
	char name[DISK_NAME_SIZE], stats[256] = "";
	struct statx st = { 0 };
	uint64_t written = 0, discarded = 0;

	syscall(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &st);
	if (!S_ISBLK(st.stx_mode))
		return xformat("%jd/%jd.%u", (intmax_t)st.stx_size, (intmax_t)st.stx_mtime.tv_sec,
			       st.stx_mtime.tv_nsec);
	fsync(fd);
	if (sysfs_name_of(makedev(st.stx_rdev_major, st.stx_rdev_minor), name))
		read_text(stats, sizeof(stats), "/sys/class/block/%s/stat", name);
	sscanf(stats, "%*u %*u %*u %*u %*u %*u %" SCNu64 " %*u %*u %*u %*u %*u %*u %" SCNu64,
	       &written, &discarded);
	return xformat("%" PRIu64 "/%" PRIu64, written, discarded);
}
