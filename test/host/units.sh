#!/bin/bash
# SPDX-License-Identifier: MIT
# What no guest can show: kernels that crash, cgroup v1, and data races in the log.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

broken_kernels() {
	local release fixed
	while read -r release fixed; do
		refuses 1 "boot $fixed or later.*UBLK_ALLOW_BROKEN_KERNEL=1" unit-kernel "$release"
		UBLK_ALLOW_BROKEN_KERNEL=1 unit-kernel "$release"
		unit-kernel "$fixed"
	done <<-RELEASES
		6.18.4 6.18.6
		6.18.5+deb14-amd64 6.18.6
		6.17.0-35-generic 6.17.0-41-generic
		6.17.0-40-generic-64k 6.17.0-41-generic
		6.17.0-1019-aws 6.17.0-1020-aws
		6.17.0-1015-azure 6.17.0-1021-azure
		6.17.0-1020-azure 6.17.0-1021-azure
	RELEASES
	for release in 6.18.3 6.18.45-arch1-1 6.17.0-1019-gcp 6.17.0-350-generic 6.1.18 7.3.11; do
		unit-kernel $release
	done
}

# 128 MiB of memory with 8 in use, and 160 of memory and swap with 128 in use. The reserve is 16.
cgroup_v1_swap_limit() {
	local group=sys/fs/cgroup/memory/job
	mkdir -p proc/self $group
	echo 4:memory:/job >proc/self/cgroup
	echo $((128 << 20)) | tee $group/memory.{limit,memsw.usage}_in_bytes >/dev/null
	echo $((8 << 20)) >$group/memory.usage_in_bytes
	echo $((160 << 20)) >$group/memory.memsw.limit_in_bytes
	unit-budget 16
	exits 1 unit-budget 17
}

# ThreadSanitizer cannot start with the widest address randomization.
log_has_no_race() {
	setarch -R unit-log 2>log || die "$(grep -v '^ublk' log | head -n 30)"
	same "$(grep -c ': error$' log) $(grep 'more errors' log)" '10 ublk: 15 more errors were not logged'
}

run_cases broken_kernels cgroup_v1_swap_limit log_has_no_race
