#!/bin/bash
# SPDX-License-Identifier: MIT
# Kill and recover under fio's verification.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

cycles() {
	local pid cycle
	add "$@" -i
	rm -f stop
	(while [[ ! -e stop ]]; do
		verify --name=v --filename="$DEV" --rw=randwrite --bsrange=512-128k --iodepth=32 --size=8M \
			--numjobs=2 --offset_increment=8M --loops="$(scale 3 30)" --randseed=$((++round))
	done) &
	pid=$!
	eventually eval '[[ $(awk "{print \$5}" "$SYS/stat") != 0 ]]'
	for ((cycle = 0; cycle < $(scale 20 200); cycle++)); do
		sleep "0.0$((RANDOM % 10))"
		crash_and_recover
	done
	touch stop
	wait $pid
	del
}

RANDOM=1 round=0
cycles -t mem -s 16M
mount_disk
truncate -s 16M disk/image
cycles -t loop -f disk/image
umount disk
