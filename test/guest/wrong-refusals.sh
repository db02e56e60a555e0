#!/bin/bash
# SPDX-License-Identifier: MIT
# What is sound is not refused, whatever the caller or the machine is like.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

many_groups() {
	truncate -s 1M image
	DEV=$(setpriv --groups "$(seq -s, 1000000000 1000000400)" ublk add loop image)
	ublk fault "$DEV" error --on discard >/dev/null
	ublk del "$DEV"
}

name_starts_with_digit() {
	truncate -s 1M 2024.img
	add loop -i 2024.img
	same "$(field recovery) $(field file)" "reissue $PWD/2024.img"
	del
}

shared_block_device() {
	{ exec sleep 1000; } </dev/vda &
	ublk add mem --from /dev/vda >/dev/null
	ublk add mem --from /dev/vda >/dev/null
	kill $!
	ublk del -a
}

# shellcheck disable=SC2094
inherited_descriptor() {
	add mem -s 1M
	same "$(ublk reset "$DEV" 2>&1 3<"$DEV")" ''
	same "$(ublk del "$DEV" 2>&1 3<"$DEV")" ''
}

touched_image() {
	noise image 64k
	add mem --from image
	same "$(field error)" null
	touch image
	eventually eval '[[ $(ublk list "$DEV") == *"error: its image may have been changed"* ]]'
	del
}

# The limit on dirty pages is a ratio, which must not depend on the machine's threshold.
large_machine() {
	local ratios=()
	limited dirty memory.max 512M
	for bytes in $((200 << 20)) $((50 << 30)); do
		echo "$bytes" >/proc/sys/vm/dirty_bytes
		DEV=$(inside dirty ublk add null)
		ratios+=("$(cat "/sys/block/${DEV#/dev/}"/bdi/{strict_limit,max_ratio} | xargs)")
		ublk del "$DEV"
	done
	echo 20 >/proc/sys/vm/dirty_ratio
	same "${ratios[*]}" '1 25 1 25'
	eventually rmdir /sys/fs/cgroup/dirty
}

# The command waits for a stuck request when the clock is set.
clock_step() {
	add mem -s 1M
	local lower=$DEV
	add loop "$lower"
	ublk fault "$lower" hang --on read >/dev/null
	peek "$DEV" &
	eventually has_requests_in_flight "$lower"
	ublk fault "$DEV" >/dev/null &
	sleep 0.5
	date -s '+1 hour' >/dev/null
	sleep 0.2
	date -s '-1 hour' >/dev/null
	ublk fault "$lower" clear
	wait $!
	ublk del -a
}

run_cases many_groups name_starts_with_digit shared_block_device inherited_descriptor touched_image \
	large_machine clock_step
