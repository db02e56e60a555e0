#!/bin/bash
# SPDX-License-Identifier: MIT
# What sits in the page cache reaches the backing, in every mode, with or without a server.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

modes=('-r 0' -r -i)
! has USER_RECOVERY_FAIL_IO || modes+=(-e)
truncate -s 8M image

prepare() {
	noise data 2M
	# shellcheck disable=SC2086
	add -t loop -f image $1
	hold_dirty data
}

finish() {
	gone
	cmp -n 2M data image
	release
}

for mode in "${modes[@]}"; do
	prepare "$mode"
	del --async
	finish
	[[ $mode != '-r 0' ]] || continue
	prepare "$mode"
	crash
	del --async
	finish
done

prepare -r
kill -STOP "$(field pid)"
refuses 0 "until pid $HOLDER \(sleep\) lets go" del
refuses 1 'deleted device that is still open' ublk add -t null -n "$ID"
finish

# Where that cannot be, del says so. While there is hope, it keeps the device.
prepare -r
crash
mv image moved
refuses 1 'force drops them' del
mv moved image
rm "/run/ublk/$ID.state"
refuses 1 'they are lost' del --async
gone
release

prepare -r
truncate -s 0 image
refuses 1 'not all writes reached the backing' del
release
del_after_loss
