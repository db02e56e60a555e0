#!/bin/bash
# SPDX-License-Identifier: MIT
# Whatever was written before, on every data path.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

noise data 2M
truncate -s 2M zeroes
paths
for path in "${PATHS[@]}"; do
	for dispatch in --inline --no-inline; do
		# shellcheck disable=SC2086
		add -t null -q 2 -d 2 $dispatch $path
		put data "$DEV" conv=fsync
		starts_with "$DEV" zeroes 1G
		blkdiscard -l 1M "$DEV"
		del
	done
done
