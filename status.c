// SPDX-License-Identifier: MIT
/* What has happened to a device, in a file that outlives its server: lost writes, and rule hits. */
#include "status.h"
#include "log.h"
#include "state.h"
#include "util.h"

static struct status detached_status;
struct status *server_status = &detached_status;
int server_status_fd = -1;

/* Returns a descriptor or a negative errno. Root opens users' files too. */
static int open_status_file(const struct dev *dev, int flags)
{
	int directory_fd = state_open_dir(dev->info.owner_uid, false), fd;
	char name[24];

	if (directory_fd < 0)
		return directory_fd;
	sprintf(name, "%d.status", dev_id(dev));
	fd = openat(directory_fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
	if (fd < 0)
		fd = -errno;
	close(directory_fd);
	return fd;
}

static bool read_status(int fd, const struct dev *dev, struct status *status)
{
	return pread(fd, status, sizeof(*status), 0) == sizeof(*status) &&
	       status->token == dev->set.token;
}

/* Maps the file for this server, and makes it if the device has none. Returns an exit status. */
int status_attach(const struct dev *dev)
{
	int fd = open_status_file(dev, O_RDWR | O_CREAT);
	struct status initial, *status;

	if (fd >= 0 && !read_status(fd, dev, &initial)) {
		/* A device that has had a server before may have had any number of writes. */
		initial = (struct status){ .token = dev->set.token,
					   .served_write_sectors = dev->has_state ? INT64_MAX : 0 };
		errno = ENOSPC; /* which a short write does not set */
		if (pwrite(fd, &initial, sizeof(initial), 0) != sizeof(initial))
			fd = -errno;
	}
	status = fd < 0 ? MAP_FAILED :
			  mmap(NULL, sizeof(*status), PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_POPULATE, fd, 0);
	if (status == MAP_FAILED)
		return fail("%s: cannot map its status file in %s: %s", dev->path, state_root(),
			    strerror(fd < 0 ? -fd : errno));
	status->is_image_stale = false;
	server_status = status;
	server_status_fd = fd;
	return 0;
}

/*
 * For a command. The result stays valid after the device is deleted, and is zeroes if the file is
 * missing. Another user's file could shrink under a mapping, so of that it is a copy.
 */
struct status *status_map(const struct dev *dev)
{
	bool is_owner = dev->info.owner_uid == geteuid();
	int fd = open_status_file(dev, is_owner ? O_RDWR : O_RDONLY);
	struct status *status = map_shared(sizeof(*status));

	if (is_resource_error(fd))
		_exit(fail("%s: cannot open its status file: %s", dev->path, strerror(-fd)));

	if (!read_status(fd, dev, status))
		memset(status, 0, sizeof(*status));
	else if (is_owner && mmap(status, sizeof(*status), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
		_exit(fail("%s: cannot map its status file: %s", dev->path, strerror(errno)));
	close(fd);
	return status;
}

void status_unmap(struct status *status)
{
	munmap(status, sizeof(*status));
}

/* Any thread or process may call this. */
void status_record_loss(struct status *status, int err)
{
	__atomic_compare_exchange_n(&status->write_error, &(int32_t){ 0 }, err, false,
				    __ATOMIC_RELEASE, __ATOMIC_RELAXED);
	STORE_RELEASE(status->is_reset_since_error, false);
}

/* A disk that has lost writes is being removed. The run that it was added under must fail too. */
void status_tell_run(const struct dev *dev)
{
	const char *last_run = dev->set.runs ? strrchr(dev->set.runs, ':') : NULL;
	struct dev run_disk = { .info.owner_uid = dev->info.owner_uid };
	int *ids, count;

	if (!last_run)
		return;
	run_disk.set.token = (int64_t)strtoull(last_run + 1, NULL, 16);
	count = state_ids(&ids);
	for (int i = 0; i < count; i++) {
		struct status *status;

		run_disk.info.dev_id = ids[i];
		status = status_map(&run_disk); /* which for any other token is private zeroes */
		status->nested_loss_id = dev_id(dev) + 1;
		status_unmap(status);
	}
	free(ids);
}

/* Whether the disk outlives its server, but the driver may fail writes that no server has seen. */
bool status_counts_writes(const struct dev *dev)
{
	return (dev->info.flags & (UBLK_F_USER_RECOVERY | UBLK_F_USER_RECOVERY_REISSUE)) ==
	       UBLK_F_USER_RECOVERY;
}

/* The server counts a write before the block layer does, so the latter's count is read first. */
void status_count_unserved_writes(struct status *status, const struct dev *dev)
{
	uint64_t completed = 0, served;
	char text[256];

	if (!status->token || !status_counts_writes(dev))
		return;
	read_text(text, sizeof(text), "/sys/block/%s/stat", dev_name(dev));
	sscanf(text, "%*u %*u %*u %*u %*u %*u %" SCNu64, &completed);
	served = LOAD_ACQUIRE(status->served_write_sectors);
	if (completed > served)
		status->unserved_write_sectors = completed - served;
}

/* A message for the writes that the device has lost, or NULL for none. The caller frees it. */
char *status_describe_loss(const struct status *status, const struct dev *dev)
{
	int err = LOAD_ACQUIRE(status->write_error);

	if (err)
		return xformat("not all writes reached the backing: %s",
			       err == -ENODATA ? "the backing has shrunk" : strerror(-err));
	if (status->unserved_write_sectors)
		return xformat("not all writes reached the backing: the driver failed %" PRIu64
			       " bytes of writes while the disk had no server",
			       status->unserved_write_sectors * SECTOR_SIZE);
	if (status->is_crash_lossy && !dev->served)
		return xformat("its server died, so writes to it may be lost");
	return NULL;
}
