#!/bin/bash
# SPDX-License-Identifier: MIT
# Users manage their own devices, and nobody else's, even when udev is slow.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

chmod 777 .
start_udev
echo 'ACTION=="add", KERNEL=="ublkc7", PROGRAM="/bin/sleep 2"' >/run/udev/rules.d/10-slow.rules
udevadm control --reload

refuses 1 'use --unprivileged' as 1001 ublk add -t null
DEV=$(as 1001 ublk add -t mem -n 7 --unprivileged --write-cache on)
ID=7
same "$(stat -c '%u %a' "$DEV" /dev/ublkc7 /run/ublk/user-1001 | xargs)" '1001 600 1001 600 1001 700'
same "$(field owner) $(field unprivileged) $(field inline)" '1001 true true'
truncate -s 4M image
chmod 666 image
as 1001 "$(cp "$TOP/build/model" . && echo ./model)" "$DEV" image 1 50
as 1001 ublk power off -n 7 >/dev/null
as 1001 ublk power on -n 7
ublk set_affinity -n 7 -q 0 --cpuset 0

add -t null
same "$(as 1002 ublk list --json)$(as 1002 ublk del -a --force 2>&1)" '[]'
for command in list 'del --force' 'power off' 'resize -s 2G'; do
	# shellcheck disable=SC2086
	refuses 1 'belongs to another user' as 1002 ublk $command -n 7
done
refuses 1 'belongs to another user' as 1001 ublk del -n "$ID"
for node in "$DEV" "/dev/ublkc$ID" /dev/ublk{b,c}7; do
	refuses 1 'Permission denied' as 1002 dd if="$node" count=0 status=none
	refuses 1 'Permission denied' as 1002 dd of="$node" count=0 status=none conv=notrunc,nocreat
done
del

limit=/sys/module/ublk_drv/parameters/ublks_max
echo 1 >$limit
refuses 1 'ublks_max is 1' as 1002 ublk add -t null --unprivileged
echo 64 >$limit

noise data 1M
as 1002 ublk run -t loop -f image --unprivileged -- sh -c 'cat data >$UBLK_DEV'
cmp -n 1M data image
as 1002 ublk add -t null --unprivileged >/dev/null
as 1001 ublk del -a
ublk del -a
stop_udev
