/* SPDX-License-Identifier: MIT */
#ifndef RPC_H
#define RPC_H

#include "ublk.h"

#define RPC_HOLD_TIMEOUT (10 * SEC) /* of silence, after which a server ends a hold */

/* A command's connection to a server. */
struct rpc {
	const struct dev *dev;
	int socket;
	struct packet *reply;
	const char *output; /* of the last call */
};

void rpc_serve(const struct dev *dev, int listener, int (*handler)(struct call *call));
int rpc_open(struct rpc *rpc, const struct dev *dev);
int rpc_ask(struct rpc *rpc, const char *const *words, int fd);
int rpc_hold(struct rpc *rpc, const struct dev *dev);
bool rpc_is_connected(const struct rpc *rpc);
void rpc_close(struct rpc *rpc);
int rpc_call(const struct dev *dev, const char *const *words, int fd);

#endif
