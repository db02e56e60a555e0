#!/bin/bash
# SPDX-License-Identifier: MIT
# With --reissue, no read fails because the server was killed while the driver copied from it.
# A new server has no page mapped yet, and these reads are too far apart to share a fault.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

spaced=(--name=spaced --ioengine=io_uring --direct=1 --iodepth=64 --bs=4k --size=256M --thread
	--eta=never --disk_util=0 --clocksource=clock_gettime --output=fio.log)

reads() { awk '{print $1}' "$SYS/stat"; }

kills() {
	local pid server before
	echo "$*"
	add "$@" -i -q 1
	[[ $* == *--from* ]] || fio "${spaced[@]}" --filename="$DEV" --rw=write:60k --io_size=16M
	fio "${spaced[@]}" --filename="$DEV" --rw=read:60k --time_based --runtime=1h &
	pid=$!
	eventually eval '(($(reads) > 1000))'
	# Not crash_and_recover: the kill must follow the first reads at once, and `field` is slow.
	server=$(field pid)
	for _ in $(seq "$(scale 8 100)"); do
		kill -9 "$server"
		ublk recover -n "$ID"
		server=$(field pid)
		before=$(reads)
		eventually eval "((\$(reads) > $before)) || ! kill -0 $pid"
	done
	kill -INT $pid || die "$(<fio.log)"
	exits 128 wait $pid # plus one for each job that had an error
	grep -q 'err= 0' fio.log
	del
}

kills -t mem -s 256M
truncate -s 256M image
kills -t loop -f image
rm image
mount_disk
truncate -s 256M disk/image
kills -t loop -f disk/image
kills -t mem --from disk/image
umount disk
