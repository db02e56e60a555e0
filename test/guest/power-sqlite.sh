#!/bin/bash
# SPDX-License-Identifier: MIT
# With synchronous=FULL no committed row is lost. With OFF, the same test catches a loss.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# Prints how many committed rows a cut has lost.
lost_rows() {
	local committed found
	mkfs.ext4 -qF "$DEV"
	mount "$DEV" mnt
	sqlite3 mnt/db 'pragma journal_mode=wal; create table t(n)' >/dev/null
	sync
	: >committed
	{
		echo "pragma synchronous=$1;"
		# lint: allow ignored-status: seq dies of SIGPIPE when sqlite3 ends
		seq -f 'insert into t values(%g); select max(n) from t;' 100000 || true
	} | stdbuf -oL sqlite3 -bail mnt/db >committed 2>/dev/null &
	eventually grep -qx 30 committed
	ublk power off -n "$ID" >/dev/null
	committed=$(wc -l <committed)
	# lint: allow ignored-status: sqlite3 may already have exited on an I/O error
	pkill -9 -x -s 0 sqlite3 || true
	wait
	eventually umount mnt
	ublk power on -n "$ID"
	mount "$DEV" mnt
	found=$(sqlite3 mnt/db 'select count(*) from t')
	umount mnt
	echo $((committed - found))
}

mkdir mnt
add -t mem -s 64M --write-cache on
holds "$(lost_rows FULL) <= 0"
holds "$(lost_rows OFF) > 0"
del
