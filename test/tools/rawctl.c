// SPDX-License-Identifier: MIT
/*
 * rawctl add|del|fetch ID: does one bare thing, as another ublk server might.
 * `fetch` takes the first queue's tags, of which there must be DEPTH, and exits.
 */
#include "tool.h"

#define DEPTH 4

static struct io_uring ring;

static int fetch(const char *id)
{
	char path[32];
	int fd;

	snprintf(path, sizeof(path), "/dev/ublkc%s", id);
	fd = open(path, O_RDWR);
	for (int tag = 0; tag < DEPTH; tag++)
		uring_prep_cmd(io_uring_get_sqe(&ring), fd, UBLK_U_IO_FETCH_REQ,
			       &(struct ublksrv_io_cmd){ .tag = tag },
			       sizeof(struct ublksrv_io_cmd));
	return io_uring_submit(&ring) != DEPTH || io_uring_cq_ready(&ring);
}

static int control(unsigned op, const char *id)
{
	struct ublksrv_ctrl_dev_info info = { .nr_hw_queues = 1, .queue_depth = DEPTH };
	struct ublksrv_ctrl_cmd cmd = { .queue_id = -1, .len = sizeof(info) };
	struct io_uring_cqe *cqe;

	cmd.dev_id = info.dev_id = strtoul(id, NULL, 10);
	cmd.addr = (uintptr_t)&info;
	uring_prep_cmd(io_uring_get_sqe(&ring), open(CTRL_PATH, O_RDWR), op, &cmd, sizeof(cmd));
	return io_uring_submit(&ring) < 0 || io_uring_wait_cqe(&ring, &cqe) || cqe->res;
}

int main(int argc, char **argv)
{
	if (argc != 3 || io_uring_queue_init(DEPTH, &ring, IORING_SETUP_SQE128))
		errx(2, "usage: rawctl add|del|fetch ID");
	if (!strcmp(argv[1], "fetch"))
		return fetch(argv[2]);
	return control(strcmp(argv[1], "add") ? UBLK_U_CMD_DEL_DEV : UBLK_U_CMD_ADD_DEV, argv[2]);
}
