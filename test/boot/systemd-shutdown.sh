#!/bin/bash
# SPDX-License-Identifier: MIT
# Mounted and dirty disks that were added by hand, from any kind of unit and in any recovery mode,
# go down with no timeout, and leave clean images.
# shellcheck source=test/boot-lib.sh
. "$TOP/test/boot-lib.sh"

names=(scope recoverable oneshot forking foreground mapped)

before_boot() { for name in "${names[@]}"; do mkdir -p "/mnt/$name"; done; }

# From version 256, systemd freezes user.slice between sleep.target and the sync.
check_sleep() {
	local cgroup
	cgroup=$(<"/proc/$(field pid)/cgroup")
	matches "$cgroup" user.slice
	systemd-run -qr --unit=sleeping -p Requires=sleep.target -p After=sleep.target -p Type=oneshot true
	echo 1 >/sys/fs/cgroup/user.slice/cgroup.freeze
	cp /srv/data /mnt/scope/before-sleep
	sync /mnt/scope/before-sleep
	echo 0 >/sys/fs/cgroup/user.slice/cgroup.freeze
	systemctl stop sleeping
	eventually grep -qxF "$cgroup" "/proc/$(field pid)/cgroup"
}

check_configuration_errors() {
	mkdir -p /etc/ublk
	printf '\xef\xbb\xbfOPTIONS=-t mem\n' >/etc/ublk/21.conf
	echo 'export OPTIONS="-t mem"' >/etc/ublk/22.conf
	echo 'OPTIONS=-t mem # scratch' >/etc/ublk/23.conf
	refuses 1 failed systemctl start ublk@{21,22,23}
	for message in '21.conf: starts with a byte-order mark' "22.conf: .*leave out 'export'" \
		'23.conf: has a comment'; do
		eventually grep -qa "$message" console
	done
}

while_up() {
	local in_session=(systemd-run -q --scope --slice=user.slice -p SendSIGHUP=yes)
	check_configuration_errors

	"${in_session[@]}" ublk add loop /srv/scope.img -n 0
	"${in_session[@]}" ublk add loop /srv/recoverable.img -n 1 -i
	systemd-run -qr -p Type=oneshot ublk add loop /srv/oneshot.img -n 2 -r
	systemd-run -q -p Type=forking ublk add loop /srv/forking.img -n 3
	systemd-run -q ublk add loop /srv/foreground.img -n 4 --foreground
	"${in_session[@]}" ublk add loop /srv/mapped.img -n 5
	dmsetup create mapped --table '0 32768 linear /dev/ublkb5 0'
	for id in 0 1 2 3 4; do mount "/dev/ublkb$id" "/mnt/${names[id]}"; done
	mount /dev/mapper/mapped /mnt/mapped

	ID=0
	check_sleep
	ublk fault 1 hang --on write
	for name in "${names[@]}"; do cp /srv/data "/mnt/$name/"; done
}

if [[ -z ${1-} ]]; then
	for name in "${names[@]}"; do make_disk "srv/$name.img" "$name"; done
fi
# As under losetup, /srv is busy at first, and is unmounted in the final stage.
SRV_MAY_BE_BUSY=1 boot "$@"
lacks 'Waiting for process|SIGKILL to PID|Killing process' -aE console
for name in "${names[@]}"; do saved "$name.img"; done
