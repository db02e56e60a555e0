#!/bin/bash
# SPDX-License-Identifier: MIT
# A write that no fault rule failed, and that was lost, fails whichever command removes the disk.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

lost='not all writes reached the backing'

mount_small_backing() {
	mount --mkdir -t tmpfs -o size=2M tmpfs small
	truncate -s 16M small/image
}

run_unmounts_by_itself() {
	mount_small_backing
	mkfs.ext4 -q -E lazy_journal_init=1 small/image
	noise data 3M
	refuses 1 "$lost: No space" ublk run loop small/image -- \
		sh -ec 'mount --mkdir $UBLK_DEV mnt; cp data mnt; umount mnt'
	umount small
}

rules_excuse_only_their_own_errors() {
	mount_small_backing
	local fail_write='exec >/dev/null; ublk fault $UBLK_DEV error --on write --times 1
		dd if=/dev/zero of=$UBLK_DEV bs=4k count=1 status=none; ublk fault $UBLK_DEV | grep "hits: 1"'
	ublk run loop small/image -- sh -ec "$fail_write"
	refuses 1 "$lost: No space" ublk run loop small/image -- \
		sh -ec "$fail_write"'; dd if=/dev/zero of=$UBLK_DEV bs=1M count=3 status=none'
	umount small
}

second_del_reports() {
	mount_small_backing
	noise data 3M
	add loop small/image
	hold_dirty data
	refuses 1 "$lost.*the disk stays" del
	matches "$(field error)" "$lost: No space"
	release
	refuses 1 "$lost: No space" del
	gone
	umount small
}

loss_outlives_server() {
	mount_small_backing
	add loop small/image -i
	refuses 1 'No space' put /dev/zero "$DEV" count=3
	crash_and_recover
	refuses 1 "$lost: No space" del
	gone

	refuses 1 "$lost: No space" ublk run loop small/image -- sh -c \
		'dd if=/dev/zero of=$UBLK_DEV bs=1M count=3 status=none; ublk del $UBLK_DEV 2>/dev/null; exit 0'
	umount small
}

# The server of a loop in a cgroup syncs the backing by itself, and so consumes the error.
writeback_error_outlives_server() {
	add mem -s 64M
	local lower=$DEV
	mkfs.ext4 -q -b 4096 "$lower"
	mount --mkdir "$lower" fs
	head -c 24M /dev/zero >fs/image
	limited writeback memory.max 128M
	DEV=$(inside writeback ublk add loop fs/image -i)
	ID=${DEV#/dev/ublkb}
	ublk fault "$lower" error --on write --file fs/image --times 1 >/dev/null
	put /dev/zero "$DEV" count=20
	matches "$(ublk fault "$lower")" 'hits: 1'
	crash_and_recover
	refuses 1 'Input/output' sync "$DEV"
	refuses 1 "$lost" del
	eventually rmdir /sys/fs/cgroup/writeback

	# The same for a server that is killed inside the fdatasync() that meets the error.
	add loop fs/image -i -q 1
	ublk fault "$lower" hang --on write --file fs/image >/dev/null
	ublk fault "$lower" error --on write --file fs/image --times 1 >/dev/null
	put /dev/zero "$DEV" bs=4k count=1
	sync "$DEV" 2>message &
	eventually has_requests_in_flight "$lower"
	crash
	ublk fault "$lower" clear 2
	ublk recover "$DEV"
	exits 1 wait $!
	refuses 1 "$lost" del

	# And for an error that another process saw first, with or without a recovery.
	for recovery in true false; do
		add loop fs/image -i
		ublk fault "$lower" error --on write --file fs/image --times 1 >/dev/null
		put /dev/zero "$DEV" bs=4k count=1
		refuses 1 'Input/output' sync fs/image
		crash
		if $recovery; then
			ublk recover "$DEV"
			refuses 1 'Input/output' sync "$DEV"
		fi
		del_after_loss
	done
	umount fs
	ublk del "$lower"
}

# With -r, the driver fails the writes that a dead server held.
driver_fails_write() {
	truncate -s 8M image
	cat >script <<-'SCRIPT'
		. "$TOP/test/lib.sh"
		DEV=$UBLK_DEV ID=$UBLK_ID
		ublk fault "$DEV" hang --on write --times 1 >/dev/null
		io_fails put /dev/zero "$DEV" bs=4k count=1 &
		eventually eval '[[ $(ublk fault "$DEV") == *"hits: 1"* ]]'
		crash_and_recover
		wait $!
	SCRIPT
	refuses 1 "$lost: the driver failed 4096 bytes" ublk run loop image -r -- bash script
	same "$(ublk run loop image -r -- sh -ec \
		'mkfs.ext4 -q $UBLK_DEV; mount --mkdir $UBLK_DEV mnt; cp script mnt; sync mnt/script' 2>&1)" ''
}

save_after_driver_fails_write() {
	add mem -s 1M -r
	ublk fault "$DEV" hang --on write --times 1 >/dev/null
	io_fails put /dev/zero "$DEV" bs=4k count=1 &
	eventually has_requests_in_flight "$DEV"
	crash_and_recover
	wait $!
	matches "$(field error)" 'the driver failed 4096 bytes'
	refuses 1 'is saved, but lacks the writes' ublk save "$DEV" partial
	ublk reset "$DEV"
	ublk save "$DEV" empty
	del
}

disk_removed_before_run_ends() {
	mount_small_backing
	refuses 1 'was added under this run, and lost writes' ublk run null -- sh -c '
		disk=$(ublk add loop small/image)
		dd if=/dev/zero of=$disk bs=1M count=3 oflag=direct; ublk del $disk; exit 0'
	umount small
	truncate -s 1M image
	refuses 1 'its server died' ublk run loop image -- \
		bash -c '. "$TOP/test/lib.sh"; ID=$UBLK_ID; crash; del 2>/dev/null'
	same "$(ublk run loop image -- sh -c 'ublk del --async $UBLK_DEV' 2>&1)" ''
}

mem_runs_out() {
	limited small_mem memory.max 32M
	add mem -s 64M
	field pid >/sys/fs/cgroup/small_mem/cgroup.procs
	refuses 1 'No space' put /dev/zero "$DEV" count=40
	refuses 1 'is saved, but lacks the writes' ublk save "$DEV" partial
	ublk reset "$DEV"
	ublk save "$DEV" empty
	matches "$(del 2>&1)" "$lost: No space"
	refuses 1 "$lost: No space" inside small_mem ublk run mem -s 64M -- \
		sh -c 'dd if=/dev/zero of=$UBLK_DEV bs=1M count=40 oflag=direct 2>/dev/null; exit 0'
	eventually rmdir /sys/fs/cgroup/small_mem
}

run_cases run_unmounts_by_itself rules_excuse_only_their_own_errors second_del_reports \
	loss_outlives_server writeback_error_outlives_server driver_fails_write \
	save_after_driver_fails_write disk_removed_before_run_ends mem_runs_out
