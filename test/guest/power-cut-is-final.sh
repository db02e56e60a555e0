#!/bin/bash
# SPDX-License-Identifier: MIT
# No request, page or rule from before a power cut shows through after it.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise data 4k
data=$PWD/data
reads_zeroes() { cmp -n 4k "$DEV" /dev/zero; }

mapped_page() {
	add mem -s 1M --write-cache on
	put "$data" "$DEV" bs=4k
	map-file "$DEV" >mapped &
	eventually test -s mapped
	ublk power off "$DEV" >/dev/null
	refuses 1 "mapped .* pid $! " ublk power on "$DEV"
	refuses 1 "mapped .* pid $! " ublk reset "$DEV"
	kill $!
	exits 143 wait $!
	ublk power on "$DEV"
	reads_zeroes
	del
}

# The write fails with the power still off, as an unmount needs it to.
check_held_write_fails() {
	io_fails put "$data" "$DEV" bs=4k &
	eventually has_requests_in_flight "$DEV"
	"$@"
	eventually eval "! has_requests_in_flight $DEV"
	wait $!
	ublk power on "$DEV"
	ublk fault "$DEV" clear
	reads_zeroes
}

held_requests() {
	add mem -s 1M --write-cache on
	ublk fault "$DEV" hang --on write >/dev/null
	check_held_write_fails ublk power off "$DEV"
	ublk fault "$DEV" delay 100s --on write >/dev/null
	ublk fault "$DEV" cut --on read --range 512k+4k >/dev/null
	check_held_write_fails io_fails peek "$DEV" skip=128
	del
}

rules_rest_while_off() {
	add mem -s 1M --write-cache on
	ublk power off "$DEV" >/dev/null
	ublk fault "$DEV" cut --on write >/dev/null
	io_fails put "$data" "$DEV" bs=4k
	matches "$(ublk fault "$DEV")" 'hits: 0'
	ublk power on "$DEV"
	io_fails put "$data" "$DEV" bs=4k
	same "$(field power)" off
	del
}

# Disk 2 answers the first call, and is then slower to suspend than the hold of disk 1 lasts. Disk 3
# only keeps the command waiting between those two calls.
slow_disk_among_several() {
	add mem -s 1M --write-cache on -n 1
	local second_pid
	add mem -s 1M --write-cache on -n 2
	second_pid=$(field pid)
	add mem -s 1M --write-cache on -n 3
	kill -STOP "$(field pid)"
	ublk power off 1 2 3 >output &
	eventually eval '[[ $(grep -c /run/ublk/3.sock /proc/net/unix) == 2 ]]'
	kill -STOP "$second_pid"
	kill -CONT "$(field pid)"
	sleep 11
	kill -CONT "$second_pid"
	wait $!
	same "$(for ID in 1 2 3; do field power; done | xargs)" 'off off off'
	ublk del -a
}

run_cases mapped_page held_requests rules_rest_while_off slow_disk_among_several
