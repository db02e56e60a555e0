#!/bin/bash
# SPDX-License-Identifier: MIT
# An image in another format is refused unharmed, and the printed command converts it.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise raw 64k
for format in qcow2 vmdk vhdx vdi vpc; do
	qemu-img convert -f raw -O $format raw "it's.$format"
done
gzip <raw >"it's.gzip"
xz -0 <raw >"it's.xz"
for image in it*; do
	format=${image#*.}
	refuses 1 "is in ${format/vpc/vhd} format.*--raw" ublk add -t loop -f "$image"
	message=$(exits 1 ublk run -t loop -f "$image" -- true 2>&1)
	eval "${message#*convert it: }"
	cmp -n 64k raw disk.raw
	rm disk.raw
done

# The disk's users may write what they like.
truncate -s 1M image
add -t loop -f image -r
put "it's.qcow2" "$DEV" count=1 bs=4k
crash_and_recover
del
add -t loop -f image --raw
del

truncate -s 8M gpt
add -t loop -f gpt --block-size 4k
printf 'label: gpt\n,\n' | sfdisk -q "$DEV"
del
matches "$(ublk run -t loop -f gpt -- true 2>&1)" 'use --block-size 4096'
ublk run -t loop -f gpt --block-size 4096 -- sh -c 'test -b ${UBLK_DEV}p1'
