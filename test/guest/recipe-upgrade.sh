#!/bin/bash
# SPDX-License-Identifier: MIT
# As docs/recipes.md says, a mounted and busy disk moves to this binary, and no request fails.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

recipe=$(sed -n '/^## Moving a mounted disk/,/^## /{/^```sh/,/^```/{/^```/!p}}' "$TOP/docs/recipes.md")
new=ublk-$(uname -m) old=$TOP/build/released/ublk
cp "$(command -v ublk)" "$new"
[[ -x $old ]] || old=$new
PATH=$PWD/bin:$PATH

writes() { awk '{print $5}' "$SYS/stat"; }
has_written() { (($(writes) >= $1)); }

move() {
	install -D "$old" bin/ublk
	add "$@" -i
	mkfs.ext4 -q "$DEV"
	mount "$DEV" mnt
	cp data mnt/early
	sync mnt/early

	# At SIGTERM fio exits with 128, plus one for each job that had an error.
	exits 128 verify --name=busy --filename=mnt/busy --size=4M --rw=randwrite --iodepth=16 \
		--verify_backlog=64 --time_based --runtime=200 &
	eventually has_written $(($(writes) + 100))
	server=$(field pid)
	eval "$recipe"
	cmp "/proc/$(field pid)/exe" "$new"
	holds "$(field pid) != $server"
	eventually has_written $(($(writes) + 100))
	pkill -P $! -x fio
	wait $!

	umount mnt
	file_in "$DEV" early | cmp - data
	del
}

mkdir mnt
noise data 1M
truncate -s 32M image
move -t mem -s 32M
move -t loop -f image

# Here a request in hand would fail, so the recipe leaves the server alone.
add -t mem -r
server=$(field pid)
refuses 1 'not added with -i' bash -c "$recipe"
same "$(field state) $(field pid)" "LIVE $server"
del
