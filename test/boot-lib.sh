# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Every test in test/boot sources this, defines these functions, and then calls `boot "$@"`:
#
#   before_boot    runs in the guest, with ublk installed, before systemd starts
#   while_up       runs in the guest under systemd, which then powers it off
#
# The guest's /srv is in its fstab, and starts as a copy of ./srv. `boot` returns only on the host.
# shellcheck source=test/lib.sh
. "$TOP/test/lib.sh"

# make_disk FILE LABEL: an ext4 on the whole of it.
make_disk() {
	truncate -s 16M "$1"
	mkfs.ext4 -qF -L "$2" "$1"
}

# make_partitioned_disk FILE LABEL [MKFS_OPTION...]: an ext4 on its one partition, which starts at 1 MiB.
make_partitioned_disk() {
	truncate -s 34M "$1"
	sfdisk -q "$1" <<<$'label: gpt\nstart=1MiB, size=32MiB' >/dev/null
	mkfs.ext4 -qF -L "$2" -E offset=1048576 "${@:3}" "$1" 32M
}

configure() {
	mkdir -p /etc/ublk
	echo "OPTIONS=$2" >"/etc/ublk/$1.conf"
}

unit_is() { [[ $(systemctl show -P ActiveState "ublk@$1") == "$2" ]]; }

# kill_server COMMAND...: runs it with the pid of $ID's server, and waits for the next server.
kill_server() {
	local old
	old=$(field pid)
	"$@" "$old"
	eventually has_server_other_than "$old"
}

has_server_other_than() { [[ $(field pid) != @("$1"|null) ]] && state_is LIVE; }

# was_unmounted IMAGE: its ext4 needs no journal replay.
was_unmounted() {
	local header
	header=$(dumpe2fs -h "$1" 2>/dev/null)
	[[ $header != *needs_recovery* ]] || die "$1 was not unmounted"
}

# has_data IMAGE: its ext4 has a copy of /srv/data.
has_data() { debugfs -R 'cat /data' "$1" 2>/dev/null | cmp - srv/data; }

# saved NAME [MIB]: checks the ext4 that the guest left that far into /srv/NAME.
saved() {
	rm -f image # debugfs exits with 0 if the file is missing
	debugfs -R "dump \"/$1\" image" vda 2>/dev/null
	dd if=image of="$1" bs=1M skip="${2:-0}" status=none
	was_unmounted "$1"
	has_data "$1"
}

boot() {
	case ${1-} in
	before_boot)
		make -sC "$TOP" -o ublk install
		rmmod ublk_drv
		echo '/dev/vda /srv ext4 defaults 0 0' >/etc/fstab
		before_boot
		exit
		;;
	while_up)
		while_up
		exit
		;;
	esac

	noise srv/data 256K
	truncate -s 256M vda
	mkfs.ext4 -qF -b 4096 -d srv vda
	"$TOP/test/vm" -k "$KERNEL" -m 1024 -t 200 -1 -d vda -w . -l console \
		-s "TOP=${TOP@Q} bash ${0@Q} before_boot" env TOP="$TOP" bash "$0" while_up ||
		{ tail -n 25 console; die 'the guest failed'; }
	lacks 'WARNING:|BUG:|Oops|I/O error|[Oo]rdering cycle|timed out|mnt-.*\.mount: .*exited' -aE console
	[[ ${SRV_MAY_BE_BUSY-} ]] || lacks 'srv\.mount: .*exited' -aE console
	was_unmounted vda
}

[[ ${1-} ]] || mkdir srv
