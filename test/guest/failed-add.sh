#!/bin/bash
# SPDX-License-Identifier: MIT
# An add that fails or is interrupted gives its reason and leaves nothing.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

nothing_left() {
	[[ -z $(ls /sys/class/ublk-char; find /run/ublk -name '*.*' 2>/dev/null; tail -n +2 /proc/sysvipc/shm) ]] &&
		! pgrep -x -r D,R,S ublk >/dev/null
}

# Each limit fails a later step than the last.
for ((files = 5; ; files++)); do
	! prlimit -n$files ublk add -t mem -r -q 2 >/dev/null 2>message || break
	matches "$(<message)" '^ublk: .*(descriptors|open files)'
	eventually nothing_left
done
holds "$files > 5"
ublk del -a

UBLK_RUN_DIR=/proc/nowhere refuses 1 "cannot save the device's state" ublk add -t mem -r
refuses 1 'cannot write' sh -c 'ublk add -t mem -r >/dev/full'
nothing_left

# Signals to the command, then to its server, while both wait for the state folder's lock.
for scenario in 'TERM command 143' 'KILL command 137' 'KILL server 1'; do
	read -r signal victim expected_status <<<"$scenario"
	exec 9</run/ublk
	flock 9
	ublk add -t mem -r -n 2 2>message 9<&- &
	eventually test -e /dev/ublkc2
	if [[ $victim == server ]]; then pid=$(pgrep -P $!); else pid=$!; fi
	kill "-$signal" "$pid"
	exec 9<&-
	exits "$expected_status" wait $!
	eventually nothing_left
done
matches "$(<message)" 'died while .*: Killed'
