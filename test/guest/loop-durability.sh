#!/bin/bash
# SPDX-License-Identifier: MIT
# Flush, FUA, `--write-cache off` and `del` each get data past the backing's own volatile cache.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

add -t mem -s 8M --write-cache on
lower=$DEV lower_id=$ID

# survives yes|no COMMAND: cuts the backing's power after COMMAND has put data on the loop.
survives() {
	noise data 64k
	dd if="$lower" of=before bs=64k count=1 iflag=direct status=none
	"${@:2}"
	ublk power off -n "$lower_id" >/dev/null
	gone || refuses 1 'not all writes reached the backing' del --force
	gone
	ublk power on -n "$lower_id"
	if [[ $1 == yes ]]; then starts_with "$lower" data; else starts_with "$lower" before; fi
}
plain() { put data "$DEV" bs=64k; }
flushed() { put data "$DEV" bs=64k conv=fsync; }
deleted() { plain && del; }
fua() {
	head -c 64k /dev/zero | tr '\0' F >data
	fio --name=f --filename="$DEV" --rw=write --bs=64k --size=64k --direct=1 --ioengine=io_uring \
		--sync=dsync --buffer_pattern='"F"' >/dev/null
}

add -t loop -f "$lower"
survives no plain
add -t loop -f "$lower"
survives yes fua
for mode in --no-inline '--inline --buffered_io'; do
	# shellcheck disable=SC2086
	{
		add -t loop -f "$lower" $mode
		survives yes flushed
		add -t loop -f "$lower" $mode
		survives yes deleted
		add -t loop -f "$lower" $mode --write-cache off
		survives yes plain
	}
done
ublk del -a
