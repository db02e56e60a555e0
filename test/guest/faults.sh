#!/bin/bash
# SPDX-License-Identifier: MIT
# Each kind of fault, on each target and data path, and to the sector.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise data 64k
head -c 64k /dev/zero >zeroes
fault() { ublk fault "$DEV" "$@" >/dev/null; }
read_back() { dd if="$DEV" of=got bs=64k count=1 iflag=direct status=none; }
write() { put "$1" "$DEV" bs=64k; }

check() {
	add "$@"
	write data
	fault error --on write --errno ENOSPC --times 1
	refuses 1 'No space left' write zeroes
	fault drop --times 1
	write zeroes
	fault corrupt --range 5120+512 --times 1
	read_back
	matches "$(exits 1 cmp -l got data)" '^ *5[1-6][0-9][0-9] +[0-7]+ +[0-7]+$'
	starts_with "$DEV" data
	fault corrupt --on write --range 1k+1 --times 1
	write data
	read_back
	matches "$(exits 1 cmp -l got data)" '^ *1025 +[0-7]+ +[0-7]+$'

	fault bad --range 8k+1k
	io_fails read_back
	peek "$DEV" bs=512 skip=15
	peek "$DEV" bs=512 skip=18
	put data "$DEV" bs=512 count=1 seek=16
	io_fails read_back
	put data "$DEV" bs=512 count=1 seek=17
	read_back
	same "$(ublk fault "$DEV" --json | jq -c 'map(.hits)') $(field faults)" '[1,1,1,1,2] 5'
	del
}

mount_disk
truncate -s 1M disk/image
paths
# shellcheck disable=SC2086
for path in "${PATHS[@]}"; do
	check mem -s 1M $path
	check loop disk/image --direct-io $path
done
check loop disk/image
umount disk

# Bad rules change nothing, and good ones outlive their server.
add null -s 1M -r
same "$(ublk fault "$DEV" corrupt --seed 1) $(ublk fault "$DEV" error --on write --for 1s)" '1 2'
refuses 1 'past its end' ublk fault "$DEV" error --range 1M+1
refuses 1 'gets no flushes' ublk fault "$DEV" drop --on flush
refuses 1 'no power switch' ublk fault "$DEV" cut
refuses 1 'has no rule 3' ublk fault "$DEV" clear 3
crash_and_recover
read_back
same "$(exits 1 cmp -l got zeroes | wc -l)" 1
eventually write data
fault clear 1
matches "$(ublk fault "$DEV")" '^2: error --on write --for 1s --seed [0-9]+ \(hits: [0-9]+\)$'
for _ in {2..64}; do fault delay 1ms..2ms --on discard; done
refuses 1 'which is the limit' ublk fault "$DEV" hang
del

# A disk that lies about flushes, and a cut that tears.
add mem -s 1M --write-cache on
fault drop --on flush
put data "$DEV" bs=64k oflag=direct,dsync conv=fsync
fault cut --on read --keep 50 --tear 512 --seed 1
io_fails read_back
same "$(field power)" off
ublk power on "$DEV"
kept=$(dd if="$DEV" bs=4k count=1 iflag=direct status=none | tr -d '\0' | wc -c)
holds "$kept > 0 && $kept < 4000"
del
