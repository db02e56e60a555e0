#!/bin/bash
# SPDX-License-Identifier: MIT
# Only root and a disk's owner are heard on its socket, whatever the file's permissions allow.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# record UID: a listener of that user's takes the socket's place, and gets `power off` in ./order.
record() {
	as "$1" ./wire record "$open/listener" >order &
	eventually test -S "$open/listener"
	mv "$open/listener" "$socket"
	refuses 1 "$DEV: its server hung up" ublk power off -n "$ID"
	wait $!
	ln -f "$open/server" "$socket"
}

send() { as "$1" ./wire send "$open/server" <order >reply; }

# check SOCKET UID...: those users are obeyed, and 1002 is not.
check() {
	local socket=$1 user
	ln -f "$socket" "$open/server"
	chmod 666 "$open/server"

	record 1002
	[[ ! -s order ]] || die "a stranger's listener was sent the order"
	record 0
	send 1002
	peek "$DEV" || die 'a stranger cut the power'

	# The same bytes work for these, so it was the sender that was refused.
	for user in "${@:2}"; do
		send "$user"
		io_fails peek "$DEV"
		ublk power on -n "$ID"
	done
	del
}

chmod 755 .
cp "$TOP/build/wire" .
open=$(mktemp -dp /run)
chmod 777 "$open"

add -t mem -s 1M --write-cache on
check "/run/ublk/$ID.sock" 0

start_udev
DEV=$(as 1001 ublk add -t mem -s 1M --write-cache on --unprivileged -n 7)
ID=7
check /run/ublk/user-1001/7.sock 1001 0
stop_udev
rm -r "$open"
