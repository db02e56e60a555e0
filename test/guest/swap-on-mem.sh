#!/bin/bash
# SPDX-License-Identifier: MIT
# Swap on a mem disk makes progress, and when it cannot, the hog dies and the machine lives.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

[[ -z ${SANITIZED-} ]] || skip 'the sanitizer ignores mlock(), so the server would be swapped out'

# hog MIB: touches that much memory twice. It keeps khugepaged away, which can pin a killed
# process's memory while it waits for a page to swap into. The kernel then panics.
hog() {
	choom -n 1000 -- python3 -c '
import ctypes, sys
assert ctypes.CDLL(None).prctl(41, 1, 0, 0, 0) == 0  # PR_SET_THP_DISABLE
data = bytearray(int(sys.argv[1]) << 20)
for value in (1, 2):
    for at in range(0, len(data), 1 << 20):
        data[at:at + (1 << 20):4096] = bytes([value]) * 256
assert sum(data[::4096]) == len(data) // 2048' "$1"
}

# Huge pages that nobody uses make the guest small, and the test quick.
echo 3 >/proc/sys/vm/drop_caches
echo $((($(awk '/^MemAvailable/ {print int($2 / 1024)}' /proc/meminfo) - 220) / 2)) >/proc/sys/vm/nr_hugepages
limited small memory.max 32M
for recovery in 0 1; do
	add -t mem -s 96M -r $recovery
	mkswap -q "$DEV"
	swapon "$DEV"
	(echo $BASHPID >/sys/fs/cgroup/small/cgroup.procs && hog 48)
	holds "$(field allocated) > 16 << 20"
	exits 137 hog 500
	state_is LIVE
	refuses 1 'in use as swap' del
	swapoff "$DEV"
	del
done
eventually rmdir /sys/fs/cgroup/small
echo 0 >/proc/sys/vm/nr_hugepages
dmesg -C # the kernel has told of the hog's death
