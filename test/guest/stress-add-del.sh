#!/bin/bash
# SPDX-License-Identifier: MIT
# Eight at a time, some under I/O, with udev running. Then many at once. Nothing may leak.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

used() {
	sync
	echo 3 >/proc/sys/vm/drop_caches
	awk '/^(Shmem|SUnreclaim|VmallocUsed|AnonPages|PageTables):/ {n += $2} END {print n}' /proc/meminfo
}

cycles() {
	local cycle
	RANDOM=$1
	truncate -s 4M "$1.img"
	for ((cycle = 0; cycle < $(scale 2 125); cycle++)); do
		case $((RANDOM % 4)) in
		0) add -t null ;;
		1) add -t mem ;;
		2) add -t mem -i -q 1 ;;
		3) add -t loop -f "$1.img" -r ;;
		esac
		if ((RANDOM % 3 == 0)); then
			dd if=/dev/zero of="$DEV" bs=4k count=1000 oflag=direct conv=nocreat 2>/dev/null &
		fi
		del
		wait
	done
}

before=$(used) mounts=$(wc -l </proc/mounts)
start_udev
for worker in {1..8}; do
	cycles "$worker" &
	workers+=($!)
done
for worker in "${workers[@]}"; do wait "$worker"; done
stop_udev

for ((n = 0; n < $(scale 8 256); n++)); do add -t mem -d 32; done
same "$(ublk list | grep -c 'state LIVE')" "$n"
peek "$DEV"
ublk del -a
rm ./*.img
eventually rmmod ublk_drv
modprobe ublk_drv
same "$(wc -l </proc/mounts)" "$mounts"
shrank() { (($(used) - before < 24000)); }
eventually shrank
