#!/bin/bash
# SPDX-License-Identifier: MIT
# Buffered writes of more than all memory do not deadlock in reclaim.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

meminfo() { awk -v key="$1:" '$1 == key {print int($2 / 1024)}' /proc/meminfo; }

# Huge pages that nobody uses hide all but 15 MiB, which the server's own buffers could use up.
# Slab that the kernel counts as available may be pinned, so it is left out.
squeeze() {
	local spare=15

	[[ -z ${SANITIZED-} ]] || spare=120 # for its own bookkeeping
	echo 3 >/proc/sys/vm/drop_caches
	echo $((($(meminfo MemAvailable) - $(meminfo SReclaimable) / 2 - spare) / 2)) \
		>/proc/sys/vm/nr_hugepages
}

write() { dd if=/dev/zero of="$DEV" bs=1M count="$1" status=none conv=fsync,notrunc; }
is_strict() { grep -qx 1 "$SYS/bdi/strict_limit"; }

# check BACKING...: memory is taken once the kernel has set its dirty limit for all of it.
check() {
	add -t loop -f "$@"
	write "$(scale 300 3000)" # test/run gives the guest 1 GiB
	! is_strict || die "$*: writers are held back with memory to spare"
	squeeze
	write 150
	echo 0 >/proc/sys/vm/nr_hugepages
	[[ $* == /dev/vda ]] || is_strict || die "$*: dirty pages could have filled all memory"
	del
}

check /dev/vda
check /dev/vda --buffered_io
mount_disk
resize2fs /dev/vda >/dev/null 2>&1
truncate -s 3G disk/file
check disk/file
umount disk
