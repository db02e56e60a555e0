#!/bin/bash
# SPDX-License-Identifier: MIT
# A `save` that is killed, or finds no room, leaves no file and an unharmed disk.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

mkdir small large
mount -t tmpfs -o size=1M tmpfs small
noise data 4M
add mem -s 1T
put data "$DEV" seek=100000
refuses 1 'No space left' ublk save "$DEV" small/image
same "$(ls -A small)" ''
umount small

ublk save "$DEV" sparse
same "$(stat -c '%s %b' sparse)" "$((1 << 40)) 8192"
cmp -i 100000M:0 -n 4M sparse data

# The file goes to a disk that stands still, so the copy cannot end before the kill.
disk=$DEV disk_id=$ID
add mem -s 64M
mkfs.ext4 -q "$DEV"
mount "$DEV" large
rmdir large/lost+found
slow=$DEV DEV=$disk ID=$disk_id
for n in {1..10}; do put data "$DEV" seek=$((n * 4)); done
for victim in command child; do
	ublk fault "$slow" hang --on write >/dev/null
	ublk save "$DEV" large/image 2>/dev/null &
	eventually eval '[[ $(xargs <"$SYS/inflight") != "0 0" ]]'
	child=$(pgrep -P $!)
	if [[ $victim == child ]]; then kill -9 "$child"; else kill -9 $!; fi
	ublk fault "$slow" clear
	if [[ $victim == child ]]; then exits 1 wait $!; else exits 137 wait $!; fi
	eventually eval '[[ ! -e /proc/$child/fd/0 ]]'
	same "$(ls -A large)" ''
	starts_with "$DEV" data 40M
	put data "$DEV"
done
umount large
ublk del -a
