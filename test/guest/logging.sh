#!/bin/bash
# SPDX-License-Identifier: MIT
# A server's errors go to syslog, rate-limited; in the foreground, to standard error.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

python3 -Suc '
import socket
s = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
s.bind("/dev/log")
while True: print(s.recv(9999).decode())' >syslog &
listener=$!
eventually test -S /dev/log

truncate -s 4M image
add -t loop -f image --max-io 4k
truncate -s 0 image
io_fails dd if="$DEV" of=/dev/null bs=4M iflag=direct
eventually grep -qE "^<27>ublk\[[0-9]+\]: $DEV: read of 4096 bytes at [0-9]+ failed" syslog
del
holds "$(wc -l <syslog) < 100"
kill $listener
rm /dev/log

ublk add -t mem --foreground --debug >path 2>log &
eventually test -s path
peek "$(<path)" skip=3
kill $!
wait $!
grep -q 'read of 4096 bytes at 12288: done' log

# The reason is given in the user's terms, whichever way the request went.
mount_disk
noise disk/image 4M
ublk add loop disk/image --foreground >loop-path 2>log &
eventually test -s loop-path
DEV=$(<loop-path)
peek "$DEV" skip=1000
truncate -s 1M disk/image
io_fails put /dev/zero "$DEV" bs=4k count=1 seek=1001
io_fails peek "$DEV" skip=1002
sleep 0.6 # until a cache hint expires, the driver of Linux 6.12 fails such a read without us
io_fails peek "$DEV" skip=1002
ublk fault "$DEV" error --on flush --times 1 >/dev/null
refuses 1 'error syncing .*Input/output error' sync "$DEV"
kill $!
exits 1 wait $!
grep -q 'write of 4096 bytes at 4100096 failed: the backing has shrunk' log
grep -q 'read of 4096 bytes at 4104192 failed: the backing has shrunk' log
grep -qE ': flush failed: (I/O|Input/output) error' log
umount disk
