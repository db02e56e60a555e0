#!/bin/bash
# SPDX-License-Identifier: MIT
# SIGTERM and SIGINT remove a device as `del` does.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

truncate -s 16M image
noise data 2M
add -t loop -f image -r
hold_dirty data
kill -TERM "$(field pid)"
eventually gone
cmp -n 2M data image
release

start() {
	rm -f path
	ublk add -t loop -f image -i -n 3 --foreground >path 2>log &
	eventually test -s path
	DEV=$(<path) ID=3
	same "$(field pid)" $!
	mkfs.ext4 -qF "$DEV"
	mount "$DEV" mnt
	cp data mnt/
	kill -INT $!
	eventually grep -q 'is mounted' log
}

mkdir mnt
start
cmp data mnt/data
umount mnt
wait $!
gone

start
kill -INT $!
wait $!
gone
umount mnt
add -t loop -f image
mount "$DEV" mnt
cmp data mnt/data
umount mnt
del
