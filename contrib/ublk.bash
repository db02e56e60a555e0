# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for ublk. It asks the binary for commands, targets, options and devices.
# Where it offers nothing, bash offers files.

_ublk_section() { "$1" help | sed -n "/^$2:/,/^\$/s/^  \([a-z_]*\).*/\1/p"; }
_ublk_devices() { "$1" list 2>/dev/null | sed -n 's/^dev id \([0-9]*\):.*/\1/p'; }

# What may come next on the line, apart from options.
_ublk_operands() {
	case $COMP_CWORD:${COMP_WORDS[1]} in
	1:*) _ublk_section "$1" Commands ;;
	2:help) _ublk_section "$1" '\(Commands\|Targets\)' ;;
	2:add | 2:run) _ublk_section "$1" Targets ;;
	2:power) echo off on ;;
	3:fault) echo error bad corrupt drop delay hang cut clear ;;
	2:replay | 2:features | 2:udev) ;;
	2:* | *:del | *:list | *:power) _ublk_devices "$1" ;;
	esac
}

_ublk() {
	local ublk=$1 word=$2 previous=$3 choices

	case $previous:$word in
	-t:* | --type:*) choices=$(_ublk_section "$ublk" Targets) ;;
	-n:* | --number:*) choices=$(_ublk_devices "$ublk") ;;
	--write-cache:*) choices='off on' ;;
	--on:*) choices='read write flush discard' ;;
	--errno:*) choices='EIO ENOSPC' ;;
	--poll:*) choices='auto off' ;;
	--each:*) choices='flush write' ;;
	*:-*) choices=$("$ublk" help "${COMP_WORDS[1]}" 2>/dev/null | grep -oE -- ' --[a-z_-]+') ;;
	*) choices=$(_ublk_operands "$ublk") ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" || true)
}

complete -o default -F _ublk ublk
