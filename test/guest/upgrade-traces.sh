#!/bin/bash
# SPDX-License-Identifier: MIT
# A trace that the last release recorded, with or without an image, replays here with the same
# state names, marks and contents.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

released=$TOP/build/released/ublk
[[ -x $released ]] || skip 'no build/released/ublk: git history lacks the release'

# list_contents BINARY: prints each state's name, mark and checksum.
list_contents() {
	rm -f contents
	"$1" replay trace --each write --reorder 1 --tear 512 --seed 1 -- \
		sh -ec 'sum=$(cksum <$UBLK_DEV); echo "$UBLK_STATE:$UBLK_MARK:$sum" >>contents' >&2
	cat contents
}

# check_trace INITIAL_CONTENTS OPTION...: records one request of each kind.
check_trace() {
	cp "$1" expected
	truncate -s 64k expected
	initial_sum=$(cksum <expected)
	dd if=data of=expected bs=8k conv=notrunc status=none
	dd if=data of=expected bs=8k seek=3 conv=notrunc status=none
	fallocate -p -o 512 -l 1k expected
	fallocate -p -o 12k -l 4k expected

	DEV=$("$released" add mem -s 64k --record trace "${@:2}")
	put data "$DEV" bs=8k conv=fsync
	"$released" mark "$DEV" flushed
	blkdiscard -f -o 512 -l 1k "$DEV" 2>/dev/null
	blkdiscard -f -z -o 12k -l 4k "$DEV" 2>/dev/null
	ublk mark "$DEV" zeroed # this binary's command, to the release's server
	put data "$DEV" bs=8k seek=3 oflag=dsync
	"$released" del "$DEV"

	list_contents "$released" >released-states
	list_contents ublk >current-states
	diff released-states current-states
	grep -q "::$initial_sum$" current-states
	grep -q ":zeroed:$(cksum <expected)$" current-states
	grep -qE '^[0-9]+-(keep|dice)-' current-states
}

noise data 8k
noise image 32k
check_trace /dev/null
check_trace image --from image
