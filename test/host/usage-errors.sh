#!/bin/bash
# SPDX-License-Identifier: MIT
# Wrong usage exits 2 and names the mistake, before anything is touched.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

while IFS='|' read -r pattern words; do
	# shellcheck disable=SC2086
	refuses 2 "$pattern" ublk $words
done <<'TABLE'
no command|
bogus: no such command|bogus
no target given|add
expected null, mem or loop|add -t nbd
--bogus: not an option|add -t null --bogus
-x: not an option|add -t null -x
junk: unexpected|add -t null junk
-q: needs a value|add -t null -q
expected a whole number|del -n junk
expected a whole number|del -n 1x
expected a whole number|del -n -1
from 0 to 1048575|del -n 1048576
from 0 to 1048575|del -n 99999999999999999999999
either -n ID or -a|del
either -n ID or -a|del -a -n 1
from 1 to 4096|add -t null -d 0
from 1 to 4096|add -t null -d 4097
from 1 to 4096|add -t null -q 0
from 512B to 1E|add -t null -s 2E
from 512B to 1E|add -t null -s 16E
from 512B to 1E|add -t null -s 0
expected a size|add -t null -s 1Gx
expected a size|add -t null -s 1,5G
from 512B to 1E|add -t null -s 0.3k
expected a size|add -t null -s 1024.5
expected a size|add -t null --max-io 1.1M
expected a size|add -t null -s +1M
multiple of the block size|add null -s 1.5k --block-size 4k
write 1048576s or 1048576b|add loop x -o 1048576
write 32256s or 32256b|add -f x --offset=32256
two values for one setting|add -t mem -t null
two values for one setting|add mem -t null
two values for one setting|add null -s 1G --size 2G
two values for one setting|add null --inline --no-inline
two values for one setting|run -f a -f b -- true
two values for one setting|add loop x --direct-io --buffered_io
two values for one setting|recover 0 1
two values for one setting|resize 0 -s 1M -s +1M
b: unexpected|add loop a b
is a partition|del /dev/ublkb0p1
is not a ublk disk|del /dev/null
expected a whole number|list sda
use --size|add loop x --sizelimit=1M
use --block-size|add loop x --sector-size 4096
use --block-size|add loop x --logical-block-size 4096
use --block-size 4096|add loop x -b 4096
always scanned|add -P loop x
always prints the path|add loop x --show
always prints the path|add -f --show x
use --read-only|add loop x --readonly
use 'ublk del DEVICE'|-d /dev/ublkb0
expected error, bad|fault 0 melt
needs a device|fault error
needs --range or --file|fault 0 bad
expected a time|fault 0 delay
expected a time|fault 0 delay 2s..1s
cannot apply|fault 0 drop --on read
a flush matches no range|fault 0 error --on flush --range 0+1
expected some of|fault 0 error --on reads
expected START.LENGTH|fault 0 error --range 4k
needs --for|fault 0 error --every 1s
goes with error|fault 0 hang --errno EIO
go with cut|fault 0 error --keep 5
from 0 to 100|fault 0 error --chance 101
needs a kind|fault 0 --times 1
needs a file|save 0
goes with --from|add mem --raw
would write to one file|add loop x --count 2
no less than the block size|add null --block-size 4k --physical-block-size 1k
needs --keep|power off 0 --seed 1
whole percentage|power off 0 --keep 5%%
multiple of the block size|add -t null -s 1000
multiple of the block size|add -t null -s 6k --block-size 4k
power of two|add -t null --block-size 1536
multiple of the page size|add -t null --max-io 5000
from 4K to 32M|add -t null --max_io_buf_bytes 64M
with its unit|add -t null --delay 20
auto, off or|add -t null --poll on
on or off|add -t mem --write-cache yes
0 or 1|add -t null -r2
2: unexpected argument|add -t null -r 2
list of CPUs|add -t null --cpus 1-0
from 0 to 1023|add -t null --cpus 5000
an option of loop, not of mem|add -t mem -f x
an option of loop, not of null|add -t null -o 1
needs a backing|add -t loop
replayed or failed|add -t null -i -e
needs recovery|add -t null -r 0 -i 1
more than the depth|add -t null -d 2 --threads 3
no recovery|add -t null --unprivileged -r
no zero copy|add -t null --unprivileged -z
needs a device|recover
no command given|run -t mem
--foreground: not an option|run -t mem --foreground -- true
'off' or 'on'|power sideways -n 0
from 0 to 100|power off -n 0 --keep 101
go with 'power off'|power on -n 0 --keep 5
no device given|resize -s 1G
needs -q QUEUE|set_affinity -n 0
node's name|udev ../sda
TABLE
UBLK_TIMEOUT=soon refuses 2 'UBLK_TIMEOUT' ublk list
refuses 2 'a\\x0ab' ublk $'a\nb'
refuses 1 'cannot write' sh -c 'ublk help >/dev/full'
matches "$(ublk -v)" '^ublk [0-9.]+$'
