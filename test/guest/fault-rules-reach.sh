#!/bin/bash
# SPDX-License-Identifier: MIT
# A rule keeps its counts over a recovery, and one that cannot hit what it names says so.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

counts_survive() {
	add mem -s 1M -i
	ublk fault "$DEV" error --range 0+4k --on read --times 1 >/dev/null
	ublk fault "$DEV" error --range 4k+4k --on read --after 1 >/dev/null
	ublk fault "$DEV" bad --range 64k+12k >/dev/null
	io_fails peek "$DEV"
	peek "$DEV" skip=1
	put /dev/zero "$DEV" bs=4k seek=17 count=2
	ublk fault "$DEV" bad --range 72k+4k >/dev/null
	crash_and_recover
	peek "$DEV"
	io_fails peek "$DEV" skip=1
	io_fails peek "$DEV" skip=16
	peek "$DEV" skip=17
	io_fails peek "$DEV" skip=18
	crash_and_recover
	same "$(ublk fault "$DEV" | grep -o 'hits: .' | xargs)" 'hits: 1 hits: 1 hits: 1 hits: 1'
	del
}

blocks_of_file() {
	add mem -s 320M
	mkfs.xfs -q "$DEV"
	mount --mkdir "$DEV" mnt
	noise mnt/written 4k
	noise mnt/original 4k
	cp --reflink=always mnt/original mnt/shared
	fallocate -l 64k mnt/preallocated
	matches "$(ublk fault "$DEV" error --on write --file mnt/written 2>&1)" 'not writes that append'
	refuses 1 'only preallocated' ublk fault "$DEV" bad --file mnt/preallocated
	refuses 1 'are shared' ublk fault "$DEV" error --on write --file mnt/shared
	ublk fault "$DEV" bad --file mnt/original >/dev/null
	refuses 1 'Input/output' cat mnt/original
	map-file mnt/written >mapped &
	eventually test -s mapped
	matches "$(ublk fault "$DEV" bad --file mnt/written 2>&1)" 'is mapped by a process'
	kill $!
	exits 143 wait $!
	ublk fault "$DEV" clear
	umount mnt

	local realtime
	realtime=$(ublk add mem -s 16M)
	mkfs.xfs -qf -m reflink=0 -d rtinherit=1 -r "rtdev=$realtime" "$DEV"
	mount -o "rtdev=$realtime" "$DEV" mnt
	noise mnt/file 64k
	refuses 1 'realtime device' ublk fault "$DEV" error --file mnt/file
	umount mnt
	ublk del -a
}

time_units() {
	add null
	for time in 1h 1m 5sec; do ublk fault "$DEV" error --on discard --for $time; done >/dev/null
	ublk fault "$DEV" delay 5..50ms --on discard >/dev/null
	matches "$(ublk fault "$DEV")" 'for 3600s.*for 60s.*for 5s.*delay 5ms\.\.50ms'
	refuses 2 'ns, us, ms, s, m, h or d' ublk fault "$DEV" error --for 1fortnight
	refuses 2 'ns, us, ms, s, m, h or d' ublk fault "$DEV" delay 5..50
	del
}

# Whichever process or thread `del` cannot start, it must not take the disk for unmounted.
refused_del_keeps_rules() {
	add mem -s 16M
	mkfs.ext4 -q "$DEV"
	mount --mkdir "$DEV" mnt
	ublk fault "$DEV" error --on discard >/dev/null
	limited few_processes pids.max max
	for limit in 2 3 4; do
		echo $limit >/sys/fs/cgroup/few_processes/pids.max
		refuses 1 'is mounted|cannot' inside few_processes ublk del "$DEV"
		same "$(field faults)" 1
	done
	eventually rmdir /sys/fs/cgroup/few_processes
	umount mnt
	del
}

run_cases counts_survive blocks_of_file time_units refused_del_keeps_rules
