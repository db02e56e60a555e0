#!/bin/bash
# SPDX-License-Identifier: MIT
# Disks that are configured, started and mounted after boot survive crashes, stops and a power-off.
# shellcheck source=test/boot-lib.sh
. "$TOP/test/boot-lib.sh"

before_boot() { mkdir -p /mnt/{whole,part}; }

# Turns the system call that a process is waiting in into exit_group(1).
exit_1() {
	python3 -IS - "$1" <<-'PYTHON'
		import ctypes, os, sys
		ptrace, pid = ctypes.CDLL(None).ptrace, int(sys.argv[1])
		GETREGS, SETREGS, ATTACH, DETACH = 12, 13, 16, 17
		RAX, RDI, ORIG_RAX, RIP = 10, 14, 15, 16
		regs = (ctypes.c_long * 27)()
		assert ptrace(ATTACH, pid, None, None) == 0
		os.waitpid(pid, 0)
		ptrace(GETREGS, pid, None, regs)
		regs[RAX], regs[RDI], regs[ORIG_RAX], regs[RIP] = 231, 1, -1, regs[RIP] - 2
		ptrace(SETREGS, pid, None, regs)
		ptrace(DETACH, pid, None, None)
	PYTHON
}

kill_unit() { systemctl kill -s KILL "ublk@$ID"; }

recipes() {
	eval "$(sed -n '/^## A disk that stays up/,/^## /{/^```sh/,/^```/{/^```/!p}}' "$TOP/docs/recipes.md")"
	ID=7
	same "$(field size) $(field recovery)" "$((4 << 30)) reissue"
	same "$(findmnt -no SOURCE /mnt/data)" /dev/ublkb8
	cp /srv/data /mnt/data/
	del
	eventually unit_is 7 inactive
}

bad_options() {
	configure 3 '-t mem --no-such-option'
	configure 4 '-t loop -f /srv/missing.img'
	exits 1 systemctl start ublk@3 ublk@4
	eventually grep -qa 'no-such-option: not an option' console
	eventually grep -qa 'missing.img: cannot open' console
	same "$(systemctl show -P ActiveState -P NRestarts ublk@3 ublk@4 | sort | xargs)" '0 0 failed failed'
}

stopping() {
	ID=5
	configure 5 '-t loop -f /srv/stopped.img -r'
	systemctl start ublk@5
	systemctl restart ublk@5
	mount /dev/ublkb5p1 /mnt/part
	exec 3>/mnt/part/data
	systemctl stop --no-block ublk@5
	eventually grep -qa 'ublkb5: is mounted' console
	unit_is 5 deactivating
	cat /srv/data >&3
	exec 3>&-
	systemctl stop ublk@5
	unit_is 5 inactive
	gone
}

crashes() {
	ID=1
	cp /srv/data /mnt/whole/early
	kill_server kill -9
	kill_server exit_1
	eventually grep -qa 'ended with status 1;' console
	kill_server kill_unit
	sync /mnt/whole/early
	starts_with /mnt/whole/early /srv/data
}

while_up() {
	same "$(stat -c %a /dev/ublk-control)" 666
	recipes
	bad_options
	stopping

	configure 1 '-t loop -f /srv/whole.img -i'
	configure 2 '-t loop "--file=/srv/in parts.img"'
	systemctl start ublk@1 ublk@2
	mount /dev/ublkb1 /mnt/whole
	mount /dev/ublkb2p1 /mnt/part
	crashes
	cp /srv/data /mnt/whole/
	cp /srv/data /mnt/part/
}

if [[ -z ${1-} ]]; then
	make_disk srv/whole.img whole
	make_partitioned_disk 'srv/in parts.img' part
	make_partitioned_disk srv/stopped.img stopped
fi
boot "$@"
saved whole.img
saved 'in parts.img' 1
saved stopped.img 1
saved data.img
