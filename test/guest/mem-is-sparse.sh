#!/bin/bash
# SPDX-License-Identifier: MIT
# Holes cost nothing, scattered writes cost little, and discard gives memory back.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# The store, and the server's own memory and page tables.
cost() { echo $(($(field allocated) + 1024 * $(awk '/^(RssAnon|VmPTE)/ {n += $2} END {print n}' "/proc/$(field pid)/status"))); }
random() { fio --name=r --filename="$DEV" --direct=1 --ioengine=io_uring --iodepth=16 --norandommap "$@" >/dev/null; }

add -t mem -s 1T
before=$(cost)
random --rw=randread --bs=64k --number_ios=2000
same "$(field allocated)" 0
random --rw=randwrite --bs=4k --number_ios=10000
holds "$(field allocated) <= 10000 * 4096 && $(cost) - $before < 200 << 20"
blkdiscard "$DEV"
same "$(field allocated)" 0
del

# Huge pages do not spread beyond dense data, and a read that spans holes fills none.
add -t mem -s 256M
noise data 8M
put data "$DEV"
random --rw=write:2044k --bs=4k --offset=8M --number_ios=100
dd if="$DEV" of=/dev/null bs=1M count=32 iflag=direct status=none
same "$(field allocated)" $(((8 << 20) + 100 * 4096))
blkdiscard -l 8M "$DEV"
same "$(field allocated)" $((100 * 4096))
del
