#!/bin/bash
# SPDX-License-Identifier: MIT
# A trace holds what the disk held, in every mode. When it cannot be written, writes fail and del
# says why.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

paths
for options in --no-inline "${PATHS[@]}"; do
	# shellcheck disable=SC2086
	add mem -s 1M -q 2 --record trace $options
	same "$(field record)" "$PWD/trace"
	fio --name=overlapping --filename="$DEV" --ioengine=io_uring --direct=1 --rw=randwrite \
		--bsrange=512-64k --norandommap --iodepth=16 --numjobs=2 --io_size=2M --fsync=20 \
		--refill_buffers --thread --output-format=terse >/dev/null
	blkdiscard -f -o 64k -l 9k "$DEV"
	blkdiscard -f -z -o 99k -l 70k "$DEV"
	ublk save "$DEV" last.img --force
	ublk mark "$DEV" end
	refuses 1 'still being recorded' ublk replay trace --list
	del
	ublk replay trace --at "$(ublk replay trace --list --start end | tail -n 1)" -- \
		sh -c "cmp last.img \$UBLK_DEV"
done

noise precious 4k
cp precious copy
refuses 1 'is not a trace' ublk add mem --record precious
cmp precious copy
refuses 2 'needs a mem disk' ublk add null --record new
refuses 2 '--record.*recovery' ublk add mem -i --record new
refuses 2 'several disks would write to one file' ublk add mem --count 2 --record new
test ! -e new
add mem
refuses 1 'not being recorded' ublk mark "$DEV" x
del

mkdir small
mount -t tmpfs -o size=1M small small
noise data 2M
add mem -s 4M --record small/trace
io_fails dd if=data of="$DEV" bs=4k oflag=direct
refuses 1 'No space left' del
gone
exits 1 ublk replay small/trace --list --each write >states 2>message
matches "$(<message)" 'cut short'
holds "$(wc -l <states) > 200"
refuses 1 'No space left' ublk run mem --record small/trace -- \
	sh -c "dd if=data of=\$UBLK_DEV bs=64k oflag=direct 2>/dev/null; true"
umount small
