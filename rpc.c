// SPDX-License-Identifier: MIT
/*
 * How a command talks to a server. It sends one packet with its words and perhaps a descriptor,
 * and gets one back with a status and with what the server printed meanwhile. Only root and the
 * device's owner are heard, or believed.
 *
 * The call "hold" pauses the queues until the connection ends, so that later calls on it see one
 * instant. A caller that falls silent loses its connection, and cannot stall the disk.
 *
 * Other programs may send the plain text "mark NAME", and get back "ok" or the reason why not.
 */
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "bounded.h"
#include "rpc.h"
#include "state.h"

#define PROTOCOL  0x3163707262756c75ULL /* a server hangs up on any other */
#define MAX_WORDS 64
#define TEXT_SIZE (128 * KIB)

struct packet {
	uint64_t protocol;
	int64_t value;	      /* an order's token, or a reply's status */
	char text[TEXT_SIZE]; /* words that each end in NUL; in a reply, messages and then output */
};

#define HEADER_SIZE offsetof(struct packet, text)

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

static bool peer_may_manage(int socket, const struct dev *dev)
{
	struct ucred peer;

	return !getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) &&
	       (!peer.uid || peer.uid == dev->info.owner_uid);
}

static bool send_words(int socket, int64_t value, const char *const *words, int fd)
{
	struct packet *packet = xcalloc(1, sizeof(*packet));
	union rights rights = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS } };
	struct iovec iov = { packet, HEADER_SIZE };
	struct msghdr msg = { .msg_iov = &iov,
			      .msg_iovlen = 1,
			      .msg_control = &rights,
			      .msg_controllen = fd < 0 ? 0 : sizeof(rights) };
	bool sent;

	packet->protocol = PROTOCOL;
	packet->value = value;
	memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
	for (; *words && iov.iov_len + strlen(*words) < sizeof(*packet) - 1; words++)
		iov.iov_len = stpcpy((char *)packet + iov.iov_len, *words) + 1 - (char *)packet;
	sent = !*words && sendmsg(socket, &msg, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
	free(packet);
	return sent;
}

/* Returns NULL if the other end has hung up. The words point into the packet, which is to free. */
static struct packet *receive_words(int socket, char *words[MAX_WORDS + 1], int *fd)
{
	struct packet *packet = xcalloc(1, sizeof(*packet));
	union rights rights;
	struct iovec iov = { packet, sizeof(*packet) - 1 };
	struct msghdr msg = { .msg_iov = &iov,
			      .msg_iovlen = 1,
			      .msg_control = &rights,
			      .msg_controllen = fd ? CMSG_LEN(sizeof(*fd)) : 0 };
	ssize_t len = recvmsg(socket, &msg, MSG_CMSG_CLOEXEC);
	int count = 0;

	/* The kernel may see a close before the packet that was sent just ahead of it. */
	if (!len)
		len = recv(socket, packet, iov.iov_len, MSG_DONTWAIT);
	if (fd && len > 0 && msg.msg_controllen)
		memcpy(fd, CMSG_DATA(&rights.header), sizeof(*fd));
	if (packet->protocol != PROTOCOL) {
		free(packet);
		return NULL;
	}
	for (char *at = packet->text; at < (char *)packet + len && count < MAX_WORDS;
	     at += strlen(at) + 1)
		words[count++] = at;
	words[count] = NULL;
	return packet;
}

/* Runs a handler with its standard output and its messages going to the caller. */
static void answer(int socket, struct call *call, int (*handler)(struct call *call))
{
	char *messages = xcalloc(2, TEXT_SIZE / 2), *output = messages + TEXT_SIZE / 8;
	int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3),
	    file = memfd_create("out", MFD_CLOEXEC);
	int status;

	log_set_capture(&(struct log_capture){ messages, TEXT_SIZE / 8 });
	if (saved < 0 || dup2(file, STDOUT_FILENO) < 0)
		status = fail("the server cannot take a command: %s", strerror(errno));
	else
		status = handler(call);
	log_set_capture(NULL);
	fflush(stdout);
	dup2(saved, STDOUT_FILENO);
	if (pread(file, output, TEXT_SIZE * 3 / 4, 0) < 0)
		*output = '\0';
	send_words(socket, status, (const char *[]){ messages, output, NULL }, -1);
	close(saved);
	close(file);
	free(messages);
}

/* Returns false, and takes nothing, if the next packet is not a plain mark. */
static bool answer_plain_mark(int socket, int (*handler)(struct call *call))
{
	char text[PATH_MAX] = "", message[PATH_MAX] = "", *name = text + strlen("mark ");
	ssize_t len = recv(socket, text, sizeof(text) - 1, MSG_PEEK);

	if (strncmp(text, "mark ", strlen("mark ")))
		return false;
	recv(socket, NULL, 0, 0);
	if (text[len - 1] == '\n')
		text[len - 1] = '\0';
	log_set_capture(&(struct log_capture){ message, sizeof(message) });
	if (!handler(&(struct call){ (char *[]){ "mark", name, NULL }, -1 }))
		strcpy(message, "ok");
	log_set_capture(NULL);
	send(socket, message, strlen(message), MSG_DONTWAIT | MSG_NOSIGNAL);
	return true;
}

/* The server's end: takes the calls of one connection. */
void rpc_serve(const struct dev *dev, int listener, int (*handler)(struct call *call))
{
	int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct timeval timeout = { .tv_sec = 1 };
	bool more = peer_may_manage(socket, dev), held = false;

	setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	more = more && !answer_plain_mark(socket, handler);
	while (more) {
		char *words[MAX_WORDS + 1];
		struct call call = { words, -1 };
		struct packet *order;

		order = receive_words(socket, words, &call.fd);
		more = order && order->value == dev->set.token && words[0];
		if (more) {
			held |= !strcmp(words[0], "hold");
			answer(socket, &call, handler);
		}
		more &= held;
		timeout.tv_sec = RPC_HOLD_TIMEOUT / SEC;
		setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
		free(order);
		close(call.fd);
	}
	close(socket);
}

/* The command's end. All of these return an exit status. */

int rpc_open(struct rpc *rpc, const struct dev *dev)
{
	*rpc = (struct rpc){ .dev = dev, .socket = -1 };
	if (!dev->served)
		return fail("%s: has no server%s", dev->path,
			    dev->set.recovery ? "; recover it first" : "");
	step("waiting for the server of %s to answer", dev->path);
	rpc->socket = state_socket(dev, false, 0);
	if (rpc->socket < 0)
		return fail("%s: cannot reach its server through %s: %s", dev->path, state_root(),
			    strerror(-rpc->socket));
	return 0;
}

/* Prints the server's message, and leaves its output in rpc->output. fd may be -1. */
int rpc_ask(struct rpc *rpc, const char *const *words, int fd)
{
	char *texts[MAX_WORDS + 1];

	free(rpc->reply);
	rpc->reply = NULL;
	rpc->output = "";
	if (peer_may_manage(rpc->socket, rpc->dev) &&
	    send_words(rpc->socket, rpc->dev->set.token, words, fd))
		rpc->reply = receive_words(rpc->socket, texts, NULL);
	if (!rpc->reply || !texts[0] || !texts[1])
		return fail("%s: its server hung up; it may have died, or be of another release",
			    rpc->dev->path);
	if (*texts[0])
		notice("%s", texts[0]);
	rpc->output = texts[1];
	return rpc->reply->value == EXIT_USAGE ? EXIT_USAGE : !!rpc->reply->value;
}

/* Whatever this returns, rpc_close() must follow. */
int rpc_hold(struct rpc *rpc, const struct dev *dev)
{
	return rpc_open(rpc, dev) || rpc_ask(rpc, (const char *[]){ "hold", NULL }, -1);
}

/* Between two calls: whether the server has kept the connection, and so any hold. */
bool rpc_is_connected(const struct rpc *rpc)
{
	return !poll(&(struct pollfd){ .fd = rpc->socket, .events = POLLIN }, 1, 0);
}

void rpc_close(struct rpc *rpc)
{
	free(rpc->reply);
	close(rpc->socket);
}

/* One call, with its output printed. */
int rpc_call(const struct dev *dev, const char *const *words, int fd)
{
	struct rpc rpc;
	int status = rpc_open(&rpc, dev);

	if (!status) {
		status = rpc_ask(&rpc, words, fd);
		fputs(rpc.output, stdout);
	}
	rpc_close(&rpc);
	return status;
}
