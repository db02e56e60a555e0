#!/bin/bash
# SPDX-License-Identifier: MIT
# Replay finds that git and SQLite lose data by default, and that their fixes hold.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

cat >git.sh <<'END'
mkfs.ext4 -q $UBLK_DEV
mount $UBLK_DEV /mnt
cd /mnt
git init -q --template= -b main
git config user.name test
git config user.email test
echo 1 >f
git add f
git commit -qm 1
echo 2 >f
sync -f .
ublk mark $UBLK_DEV start
git "$@" commit -qam 2
echo >other && sync other
END
cat >git-check.sh <<'END'
mount $UBLK_DEV /mnt
git -C /mnt --no-pager log -p
END
ublk run mem -s 32M --record trace -- sh -e git.sh
exits 1 ublk replay trace --fail-fast --json -- sh -e git-check.sh >report
matches "$(jq -r '.failures[0].output' report)" 'object file .* is empty'
ublk run mem -s 32M --record trace -- sh -e git.sh -c core.fsync=all
ublk replay trace --reorder "$(scale 1 16)" -- sh -e git-check.sh

cat >sqlite.sh <<'END'
mkfs.ext4 -q $UBLK_DEV
mount $UBLK_DEV /mnt
sqlite3 /mnt/db 'create table t(n)'
sync -f /mnt
ublk mark $UBLK_DEV start
sqlite3 /mnt/db "pragma synchronous=$1; insert into t values (7)"
ublk mark $UBLK_DEV committed
END
cat >sqlite-check.sh <<'END'
mount $UBLK_DEV /mnt
case $UBLK_MARK:$(sqlite3 /mnt/db 'pragma integrity_check' 'select n from t' | xargs) in
start:ok | *:'ok 7') ;;
committed:ok) echo 'the row is gone' && exit 1 ;;
*) exit 2 ;;
esac
END
ublk run mem -s 32M --record trace -- sh -e sqlite.sh FULL
exits 1 ublk replay trace --json -- sh -e sqlite-check.sh >report
same "$(jq -c '[.failures[] | [.mark, .status, .output]] | unique' report)" \
	'[["committed",1,"the row is gone\n"]]'
ublk run mem -s 32M --record trace -- sh -e sqlite.sh EXTRA
ublk replay trace --reorder "$(scale 1 16)" -- sh -e sqlite-check.sh
