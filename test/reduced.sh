# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2034
# What `make test REDUCED=1` repeats after it has run the whole suite on the last kernel.

# These meet parts of the driver, the block layer or the file systems that differ between kernels.
kernel_dependent_tests='main-job model fio-verify kill-during-reads recovery-modes recover-under-a-mount
	stress-recover stress-rewrite del-keeps-dirty-data lost-writes save-is-whole loop-file-systems
	loop-backing-faults loop-tmpfs-changes power power-cut-is-final faults images small-cgroup-loop
	resize run signals upgrade-traces killed-after-fsync systemd-shutdown'

# Between them, these run each command, target and filter.
sanitizer_tests='add-list-del model faults fault-rules-reach images power-model record replay-model
	run-stacks lost-writes save-is-whole loop-file-systems messages signals resize'
