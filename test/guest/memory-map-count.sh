#!/bin/bash
# SPDX-License-Identifier: MIT
# Scattered huge pages do not use up the mappings that vm.max_map_count allows a server.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

[[ -z ${SANITIZED-} ]] || skip 'the sanitizer has hundreds of mappings'
limit=$(</proc/sys/vm/max_map_count)
echo 120 >/proc/sys/vm/max_map_count
add mem -s 200M -q 1
echo "$limit" >/proc/sys/vm/max_map_count
for ((n = 0; n < 200; n += 4)); do put /dev/zero "$DEV" bs=256k count=1 seek=$((n * 4)); done
holds "$(field allocated) >= 80 << 20"
holds "$(grep -c memfd:ublk-mem "/proc/$(field pid)/maps") <= 62"
del
