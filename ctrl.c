// SPDX-License-Identifier: MIT
/* The driver: which devices it has, and commands on /dev/ublk-control, each with a deadline. */
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>

#include "bounded.h"
#include "ctrl.h"
#include "log.h"
#include "node.h"
#include "sysfs.h"
#include "uring.h"
#include "util.h"

#define CLASS_DIR "/sys/class/ublk-char"
#define DEL_WAIT  SEC /* for the last opener to let go of a deleted device */

static struct io_uring ring;
static int ctrl_fd = -1;
static pid_t owner; /* a forked child needs a ring of its own */

/*
 * The driver answers for a deleted device until its last opener goes. sysfs does not, but
 * without it we cannot say no.
 */
bool ctrl_exists(int id)
{
	return path_exists(CLASS_DIR "/ublkc%d", id) || !sysfs_is_readable();
}

/* As list_numbered(). If they cannot be known, says so and returns -1. */
int ctrl_ids(int **ids)
{
	int count = list_numbered(CLASS_DIR, "ublkc", "", ids);

	if (count || sysfs_is_readable())
		return count;
	fail("cannot list the devices: sysfs is not mounted on /sys");
	return -1;
}

static int load_module(UNUSED void *arg)
{
	char modprobe[PATH_MAX];
	char *argv[] = { modprobe, "-q", "ublk_drv", NULL };
	pid_t pid;

	step("loading the ublk_drv module");
	if (read_text(modprobe, sizeof(modprobe), "/proc/sys/kernel/modprobe") > 0 &&
	    !posix_spawn(&pid, modprobe, NULL, NULL, argv, environ))
		waitpid(pid, NULL, 0);
	return 0;
}

static bool is_loaded(void)
{
	return sysfs_is_readable() ? path_exists("/sys/class/misc/" CTRL_NAME) :
				     path_exists(CTRL_PATH);
}

/* Says what is wrong if the driver is missing, after one try to load its module. */
int ctrl_check(bool load)
{
	if (load && !is_loaded())
		bounded(load_module, NULL);
	if (is_loaded())
		return 0;
	if (geteuid())
		return fail(CTRL_PATH ": missing; run 'modprobe ublk_drv' as root");
	return fail(CTRL_PATH ": missing, and ublk_drv could not be loaded; this kernel lacks "
			      "CONFIG_BLK_DEV_UBLK, or its modules are not installed");
}

int ctrl_open(void)
{
	char setting[8];
	int err;

	if (owner == getpid())
		return 0;
	ctrl_fd = node_open("misc", CTRL_NAME, O_RDWR);
	if (ctrl_fd < 0 && ctrl_check(false))
		return EXIT_FAILURE;
	if (ctrl_fd < 0)
		return fail(CTRL_PATH ": cannot open: %s%s", strerror(-ctrl_fd),
			    geteuid() ? "; run as root, or see UNPRIVILEGED DEVICES in ublk(8)" :
					"");

	err = io_uring_queue_init(4, &ring, IORING_SETUP_SQE128);
	if (!err) {
		owner = getpid();
		return 0;
	}
	close(ctrl_fd);
	read_text(setting, sizeof(setting), "/proc/sys/kernel/io_uring_disabled");
	if (err == -EPERM && *setting > '0')
		return fail("io_uring is disabled: kernel.io_uring_disabled is %s; set it to 0",
			    setting);
	return fail("cannot set up io_uring: %s%s", strerror(-err),
		    err == -EPERM || err == -ENOSYS ? "; a seccomp filter may forbid it" : "");
}

void ctrl_close(void)
{
	if (owner != getpid())
		return;
	io_uring_queue_exit(&ring);
	close(ctrl_fd);
	owner = 0;
}

struct session {
	int (*fn)(void *arg);
	void *arg;
	struct log_capture *capture; /* of the thread that waits for this one */
	int status;
};

static void *run_session(void *arg)
{
	struct session *session = arg;

	log_set_capture(session->capture);
	session->status = ctrl_open();
	if (!session->status)
		session->status = session->fn(session->arg);
	ctrl_close();
	return NULL;
}

/*
 * How a server sends commands. They run on a kernel worker that belongs to the sending thread,
 * and that wakes every five seconds for as long as that thread lives. So fn gets its own.
 */
int ctrl_session(int (*fn)(void *arg), void *arg)
{
	struct session session = { fn, arg, log_get_capture(), 0 };
	pthread_t thread;
	int err = pthread_create(&thread, NULL, run_session, &session);

	if (err)
		return fail("cannot start a thread: %s", strerror(err));
	pthread_join(thread, NULL);
	return session.status;
}

static int submit(unsigned op, const struct ublksrv_ctrl_cmd *cmd, int64_t timeout)
{
	static uint64_t serial;
	struct io_uring_sqe *sqe = io_uring_get_sqe(&ring);
	int64_t end = now() + timeout;

	if (!sqe)
		return -EBUSY;
	uring_prep_cmd(sqe, ctrl_fd, op, cmd, sizeof(*cmd));
	sqe->user_data = ++serial;

	for (; timeout > 0; timeout = end - now()) {
		struct __kernel_timespec ts = { timeout / SEC, timeout % SEC };
		struct io_uring_cqe *cqe = NULL, done;
		int err = io_uring_submit_and_wait_timeout(&ring, &cqe, 1, &ts, NULL);

		if (err < 0 && err != -EINTR && err != -ETIME)
			return err;
		if (err < 0 || !cqe)
			continue;
		done = *cqe;
		io_uring_cqe_seen(&ring, cqe);
		if (done.user_data == serial) /* not the late answer to an earlier command */
			return done.res;
	}
	return -ETIMEDOUT;
}

/* An unprivileged device's commands start with the path of its node, to check access by. */
static int call(const struct dev *dev, unsigned op, uint64_t data, void *buf, size_t len,
		int64_t timeout)
{
	struct ublksrv_ctrl_cmd cmd = { .dev_id = dev->info.dev_id, .queue_id = -1, .data = data };
	char *payload = xcalloc(1, sizeof(dev->path) + len);
	int err;

	if (dev->info.flags & UBLK_F_UNPRIVILEGED_DEV && op != UBLK_U_CMD_ADD_DEV) {
		sprintf(payload, "/dev/ublkc%u", dev->info.dev_id);
		cmd.dev_path_len = sizeof(dev->path);
	}
	cmd.addr = (uintptr_t)payload;
	cmd.len = cmd.dev_path_len + len;
	if (len)
		memcpy(payload + cmd.dev_path_len, buf, len);

	err = submit(op, &cmd, timeout);
	if (err == -ECANCELED) /* the kernel could not start the thread that runs commands */
		err = -EAGAIN;
	if (err == -ETIMEDOUT)
		return err; /* NOLINT(clang-analyzer-unix.Malloc): the kernel may yet write it */
	if (len)
		memcpy(buf, payload + cmd.dev_path_len, len);
	free(payload);
	return err;
}

int ctrl_command(const struct dev *dev, unsigned op, uint64_t data)
{
	return call(dev, op, data, NULL, 0, deadline());
}

/* Returns an exit status. */
int ctrl_features(uint64_t *features)
{
	static const struct dev none = { .info.dev_id = -1 };
	int err = call(&none, UBLK_U_CMD_GET_FEATURES, 0, features, sizeof(*features), deadline());

	if (err == -EAGAIN)
		return fail(
			"cannot start a kernel thread for the driver; see the cgroup's pids.max");
	if (err)
		return fail(CTRL_PATH
			    ": cannot read the driver's features, and ublk needs Linux 6.12: %s",
			    strerror(-err));
	return 0;
}

static int exchange_info(struct dev *dev, unsigned op)
{
	struct ublksrv_ctrl_dev_info info = dev->info;
	int err = call(dev, op, 0, &info, sizeof(info), deadline());

	if (err)
		return err;
	dev->info = info;
	sprintf(dev->path, "/dev/ublkb%u", info.dev_id);
	return 0;
}

/* The driver edits dev->info. Only what it hands back counts. */
int ctrl_add(struct dev *dev)
{
	return exchange_info(dev, UBLK_U_CMD_ADD_DEV);
}

int ctrl_get_info(struct dev *dev, int id)
{
	int err;

	dev->info = (struct ublksrv_ctrl_dev_info){ .dev_id = id };
	err = exchange_info(dev, UBLK_U_CMD_GET_DEV_INFO);
	if (err != -EINVAL)
		return err;
	dev->info.flags = UBLK_F_UNPRIVILEGED_DEV;
	return exchange_info(dev, UBLK_U_CMD_GET_DEV_INFO);
}

/* Unlike ctrl_get_info(), this waits behind a stop that is stuck. */
int ctrl_get_params(const struct dev *dev, struct ublk_params *params, int64_t timeout)
{
	*params = (struct ublk_params){ .len = sizeof(*params) };
	return call(dev, UBLK_U_CMD_GET_PARAMS, 0, params, sizeof(*params), timeout);
}

int ctrl_set_params(const struct dev *dev, struct ublk_params *params)
{
	params->len = sizeof(*params);
	return call(dev, UBLK_U_CMD_SET_PARAMS, 0, params, sizeof(*params), deadline());
}

/* The CPUs whose requests go to a queue. */
int ctrl_get_affinity(const struct dev *dev, unsigned q_id, cpu_set_t *cpus)
{
	CPU_ZERO(cpus);
	return call(dev, UBLK_U_CMD_GET_QUEUE_AFFINITY, q_id, cpus, sizeof(*cpus), deadline());
}

/*
 * Stop the device first: here the driver would do that under a mutex that all devices share.
 * -ETIMEDOUT can mean that the device is gone, but that an opener still holds its id.
 */
int ctrl_del(const struct dev *dev, bool wait)
{
	/* Linux 6.12 refuses the asynchronous form for an unprivileged device. */
	if (!wait && !ctrl_command(dev, UBLK_U_CMD_DEL_DEV_ASYNC, 0))
		return 0;
	return call(dev, UBLK_U_CMD_DEL_DEV, 0, NULL, 0, DEL_WAIT);
}
