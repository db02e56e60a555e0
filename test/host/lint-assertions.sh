#!/bin/bash
# SPDX-License-Identifier: MIT
# The lint for assertions reports each pattern at its line, and passes the correct forms.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# A line that must be reported ends in "#! RULE".
cat >script <<'END'
! sync file #! negation
true || ! sync file #! negation
case x in x) ! sync file ;; esac #! negation
mkfs.ext4 disk && mount disk mnt #! and-list
for x in 1 2; do read_block && sleep 1; done #! and-list
{ read_block && sleep 1; } >file #! and-list
timeout 1 dd || test $? = 124 #! optional-status
timeout 1 dd || [[ $? == 124 ]] #! optional-status
timeout 1 dd || (($? == 124)) #! optional-status
ublk del 0 || true #! ignored-status
same "$(cmp a b || :)" '' #! ignored-status
fails grep word file #! any-failure
fails ublk add mem #! any-failure
refuses 1 '' ublk add mem #! any-message
refuses 1 '^ublk: .*' ublk add mem #! any-message
get_size() { local size=$(stat -c %s file); echo "$size"; } #! SC2155
[[ size == 4096 ]] #! SC2050
{ mount disk mnt; cp file mnt; } || die 'no copy' #! no-errexit
sh -c 'mount disk mnt; cp file mnt' #! no-errexit
sh -ec 'ublk list | tee log; true' #! pipeline
sh -c 'if' #! syntax
ublk run mem -- sh -e -c "true
	! sync \$UBLK_DEV #! negation
	true"
job='mkfs.ext4 $UBLK_DEV && mount $UBLK_DEV mnt; true' #! and-list
cat >workload.sh <<'WORKLOAD'
mount $UBLK_DEV /mnt && cd /mnt #! and-list
touch file
WORKLOAD
# lint: allow negation: an exemption covers only the rule that it names
ublk del 0 || true #! ignored-status
# lint: allow ignored-status:
ublk del 0 || true #! ignored-status
true
END

cat >page.md <<'END'
Prose && more prose; ! more
```sh
mount disk /mnt #! no-errexit
ublk run mem -- sh -ec '
	mkfs.ext4 $UBLK_DEV && mount $UBLK_DEV /mnt #! and-list
	touch /mnt/file
'
```
```console
# mkfs.ext4 disk && mount disk /mnt #! and-list
output && more output (
# touch /mnt/file
```
END

cat >page.8 <<'END'
.EX
# mkfs.ext4 \-q disk && mount disk /mnt #! and-list
# awk \(aq{print $7}\(aq
.EE
END

cat >clean <<'END'
if ! sync file && true; then exit 1; fi
while ! sync file; do sleep 1; done
! has BATCH_IO || add null -b
is_ready() { test -e file && ! pgrep fio; }
(cd directory && make)
size=$(cd directory && stat -c %s file)
read_block && write_block || die 'no I/O'
timeout 1 dd || status=$?
exits 124 timeout 1 dd
lacks word file
refuses 1 'No space left' ublk add mem
ublk list | tee log
sh -c 'mkfs.ext4 disk && mount disk mnt && cp file mnt'
sh -c 'set -e; mount disk mnt; cp file mnt'
sh -ec 'mount disk mnt; ublk list | grep LIVE; true'
echo '! a && b || true'
# lint: allow ignored-status: the process may have exited
kill "$pid" || true
true
END

lint=$TOP/test/tools/lint_assertions.py
exits 1 "$lint" script page.md page.8 clean >findings
grep -no '#! .*' script page.md page.8 | sed 's/#!//' | sort >expected
cut -d: -f1-3 findings | sort | diff expected -
"$lint" clean
