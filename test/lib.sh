# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Every test sources this. A test starts in an empty folder, and any command that fails fails it.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "line $LINENO: status $?: $BASH_COMMAND" >&2; fail_test' ERR

# Bash drops the status of a $(...) in an argument, of a <(...), and of a job that nobody waits
# for. So a subshell that fails kills the test itself, unless `eventually` is going to try again.
fail_test() {
	((BASHPID == $$)) || [[ ${retrying-} ]] || kill -USR1 $$
	exit 1
}

die() {
	echo "line ${BASH_LINENO[-2]}: $*" >&2
	fail_test
}

skip() {
	echo "$*"
	exit 77
}

# Prints its first argument in `make test`, and its second in `make stress`.
scale() { if [[ ${STRESS-} ]]; then echo "$2"; else echo "$1"; fi; }

same() { [[ $1 == "$2" ]] || die "got '$1', expected '$2'"; }
matches() { [[ $1 =~ $2 ]] || die "'$1' does not match '$2'"; }
holds() { (($1)) || die "not true: $1"; }

# Prefer the helpers below, which check the reason too.
fails() {
	local status=0
	"$@" 2>/dev/null || status=$?
	((status && status != 126 && status != 127)) || die "should have run and failed: $*"
}

# exits STATUS COMMAND...
exits() {
	local status=0
	"${@:2}" || status=$?
	((status == $1)) || die "${*:2}: status $status; expected $1"
}

# lacks PATTERN FILE...
lacks() { exits 1 grep -e "$@"; }

# refuses STATUS PATTERN COMMAND...: it exits so, says that, and prints no result.
refuses() {
	local status=0 message
	message=$("${@:3}" 2>&1 >"$TMPDIR_OUT") || status=$?
	[[ $status == "$1" && $message =~ $2 && ! -s $TMPDIR_OUT ]] ||
		die "${*:3}: status $status, '$message'; expected $1, '$2'"
}
TMPDIR_OUT=$PWD/.stdout

# io_fails COMMAND...: its dd opens the disk, and then a request fails.
io_fails() { refuses 1 "error (reading|writing) '/dev/ublkb" "$@"; }

eventually() {
	local end=$((SECONDS + 60)) retrying=1
	until "$@" 2>/dev/null; do
		((SECONDS < end)) || die "never came true: $*"
		sleep 0.05
	done
}

has() {
	[[ ${FEATURES-} ]] || FEATURES=$(ublk features) || die 'cannot read the features'
	[[ $FEATURES == *$'\t'"$1 "* ]]
}

need() { has "$1" || skip "this kernel has no $1"; }

# The data paths that this kernel has, as options.
paths() {
	PATHS=('')
	! has AUTO_BUF_REG || PATHS+=(-z)
	! has BATCH_IO || PATHS+=(-b '-b -z')
}

# Adds a device, and sets DEV, ID and SYS for the helpers below.
add() {
	DEV=$(ublk add "$@")
	ID=${DEV#/dev/ublkb} SYS=/sys/block/${DEV#/dev/}
	[[ -b $DEV && -d $SYS ]] || die "add $*: no disk at '$DEV'"
}

del() { ublk del -n "$ID" "$@"; }
gone() { [[ ! -e /sys/class/ublk-char/ublkc$ID ]]; }

field() {
	[[ $(ublk list -n "$ID" --json) =~ \"$1\":\"?([^\",\}]*) ]] || die "no field $1"
	echo "${BASH_REMATCH[1]}"
}

state_is() { [[ $(field state) == "$1" ]]; }
crash() { kill -9 "$(field pid)"; }

crash_and_recover() {
	crash
	ublk recover -n "$ID"
}

# noise FILE SIZE: random bytes.
noise() { head -c "$2" /dev/urandom >"$1"; }
put() { dd if="$1" of="$2" bs=1M oflag=direct conv=notrunc,nocreat status=none "${@:3}"; }
peek() { dd if="$1" of=/dev/null bs=4k count=1 iflag=direct status=none "${@:2}"; }

# starts_with DEVICE FILE [OFFSET]: past the page cache.
starts_with() {
	dd if="$1" bs=1M iflag=direct,skip_bytes,count_bytes skip="${3:-0}" \
		count="$(stat -c %s "$2")" status=none | cmp - "$2"
}

# Leaves FILE's bytes dirty in the page cache of DEV, which stays open in $HOLDER.
hold_dirty() {
	rm -f dirtied
	{ cat "$1" >&3; : >dirtied; exec sleep 1000; } 3<>"$DEV" &
	HOLDER=$!
	eventually test -e dirtied
}

release() {
	kill "$HOLDER"
	exits 143 wait "$HOLDER"
}

# Mounts a new ext4 on the guest's own disk, at ./disk.
mount_disk() {
	mkfs.ext4 -qF -b 4096 -E nodiscard,lazy_journal_init=1 /dev/vda 1G >/dev/null
	mkdir disk
	mount -o noinit_itable /dev/vda disk
}

start_udev() {
	mkdir -p /run/udev/rules.d
	cp "$TOP/contrib/90-ublk.rules" /run/udev/rules.d/
	/lib/systemd/systemd-udevd --daemon 2>/dev/null
	udevadm trigger --settle -c add -y ublk-control
}

stop_udev() {
	udevadm settle
	udevadm control --exit
	while pgrep -r D,R,S systemd-udevd >/dev/null; do sleep 0.05; done
	rm -r /run/udev
	chmod 600 /dev/ublk-control
}

# limited NAME FILE VALUE: makes a cgroup with one limit, such as memory.max.
limited() {
	echo "+${2%%.*}" >/sys/fs/cgroup/cgroup.subtree_control
	mkdir "/sys/fs/cgroup/$1"
	echo "$3" >"/sys/fs/cgroup/$1/$2"
}

# inside NAME COMMAND...: starts it in that cgroup.
inside() { sh -c 'echo $$ >"/sys/fs/cgroup/$0/cgroup.procs" && exec "$@"' "$@"; }

no_devices() { [[ -z $(ls /sys/class/ublk-char) ]]; }

# file_in IMAGE NAME: prints a file of a clean ext4 image.
file_in() {
	e2fsck -fn "$1" >fsck.log 2>&1 || die "$1: $(<fsck.log)"
	debugfs -R "cat $2" "$1" 2>/dev/null
}

# as UID COMMAND...
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }

# fio, with each block's checksum checked.
verify() {
	fio --ioengine=io_uring --direct=1 --verify=xxhash --eta=never --disk_util=0 --clocksource=clock_gettime \
		--verify_fatal=1 --verify_state_save=0 --randseed=1 --thread --output-format=terse "$@" >/dev/null
}

# Calls its argument with the options of each target, dispatch mode and data path. BACKING is
# then that loop's file, of 4 MiB of zeroes.
each_combination() {
	local target dispatch path n=0
	paths
	for target in mem tmpfs direct buffered; do
		for dispatch in --inline --no-inline; do
			for path in "${PATHS[@]}"; do
				case $target in
				mem) BACKING=''; set -- "$1" -t mem -s 4M ;;
				tmpfs) BACKING=$((++n)).img; set -- "$1" -t loop ;;
				direct) BACKING=disk/$((++n)).img; set -- "$1" -t loop --direct-io ;;
				buffered) BACKING=disk/$((++n)).img; set -- "$1" -t loop ;;
				esac
				[[ -z $BACKING ]] || truncate -s 4M "$BACKING"
				echo "$target $dispatch $path"
				# shellcheck disable=SC2086
				"$@" ${BACKING:+-f $BACKING} $dispatch $path
			done
		done
	done
}

# run_cases FUNCTION...: runs each in an empty directory. $CASES selects some of them.
run_cases() {
	local name
	for name; do
		[[ " ${CASES:-$name} " == *" $name "* ]] || continue
		echo "case $name, at $SECONDS s"
		mkdir "$name"
		cd "$name"
		"$name"
		cd ..
	done
}

# mount_new_file_system TYPE DIRECTORY: on the guest's own disk.
mount_new_file_system() {
	case $1 in
	ext4) mkfs.ext4 -qF -b 4096 -E nodiscard,lazy_journal_init=1 /dev/vda 256M ;;
	xfs) mkfs.xfs -qfK -d size=320m /dev/vda ;;
	btrfs) mkfs.btrfs -qfK -b 256M /dev/vda ;;
	esac >/dev/null
	mount --mkdir -t "$1" /dev/vda "$2"
}

# has_requests_in_flight DEVICE
has_requests_in_flight() { [[ $(xargs <"/sys/block/${1#/dev/}/inflight") != '0 0' ]]; }

# For a loop whose backing has failed a write.
del_after_loss() {
	refuses 1 'not all writes reached the backing' del
	gone
}
