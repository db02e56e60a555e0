#!/bin/bash
# SPDX-License-Identifier: MIT
# A disk that is idle, or nearly so, adds no iowait.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# Of the CPUs' time while a command runs, in percent.
iowait_during() {
	local before after
	read -ra before </proc/stat
	"$@"
	read -ra after </proc/stat
	echo $((100 * (after[5] - before[5]) / (after[4] - before[4] + after[5] - before[5] + 1)))
}

trickle() { for _ in {1..10}; do peek "$DEV"; sleep 0.1; done; }

for poll in auto off; do
	add -t mem --poll $poll
	holds "$(iowait_during sleep 1) < 10"
	holds "$(iowait_during trickle) < 30"
	for cpu in 0 1; do taskset -c $cpu dd if="$DEV" of=/dev/null bs=4k count=3000 iflag=direct status=none; done
	sleep 0.5
	holds "$(iowait_during sleep 1) < 10"
	del
done
