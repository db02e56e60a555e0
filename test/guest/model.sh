#!/bin/bash
# SPDX-License-Identifier: MIT
# Random requests against a plain buffer, across a crash, on every target, dispatch and data path.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

check() {
	add "$@" -r -d 16
	rm -f image
	truncate -s 4M image
	model "$DEV" image $((++seed)) 80
	crash_and_recover
	model "$DEV" image $((++seed)) 20
	del
	[[ -z $BACKING ]] || cmp image "$BACKING"
	rm -f "$BACKING"
}

seed=0
mount_disk
each_combination check

BACKING=''
check -t mem --write-cache on --max-io 64k
check -t mem --block-size 4k -q 1 --poll 50
umount disk
blkdiscard -f -l 9M /dev/vda 2>/dev/null
check -t loop -f /dev/vda -s 4M -o 1
starts_with /dev/vda image 512
if has PER_IO_DAEMON; then check -t mem --threads 3; fi
if has BATCH_IO; then check -t mem --threads 3 -b -z; fi
