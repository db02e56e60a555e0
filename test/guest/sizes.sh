#!/bin/bash
# SPDX-License-Identifier: MIT
# Sizes as people write them, and the largest disks.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

for size in 1610612736 1572864k 1536MiB 1.5gb '1.5 G'; do
	add -t null -q 2 -d 1 -s "$size"
	same "$(<"$SYS/size")" 3145728
done
add -t null -s 1E
peek "$DEV" skip=$(((1 << 48) - 1))
refuses 1 'at most 16T' ublk add -t mem -r -s 17T

noise data 4096
add -t mem -s 16T
dd if=data of="$DEV" bs=4k seek=$(((1 << 32) - 1)) oflag=direct status=none
starts_with "$DEV" data $(((16 << 40) - 4096))

# Zeroing more than 4 GiB reaches the far end.
dd if=data of="$DEV" bs=4k seek=$(((5 << 18) - 1)) oflag=direct status=none
holds "$(<"$SYS/queue/write_zeroes_max_bytes") < 1 << 31 && $(<"$SYS/queue/discard_max_bytes") < 1 << 31"
blkdiscard -z -l 5G "$DEV"
truncate -s 4096 zeroes
starts_with "$DEV" zeroes $(((5 << 30) - 4096))
ublk del -a
