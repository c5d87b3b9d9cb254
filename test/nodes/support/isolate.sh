#!/bin/sh
# Usage: isolate.sh FOLDER COMMAND...
# The first process of new mount and pid namespaces. It makes the machine read-only but for FOLDER, and runs the command.
# When it exits, the kernel ends every other process in the namespaces and drops their mounts.
set -eu
[ $$ = 1 ] || { echo "$0 must be the first process of its own namespaces" >&2 && exit 1; }
writable=$1
shift

resolver=$(cat /etc/resolv.conf || true)
resolver_file=$(readlink -m /etc/resolv.conf)

mount --bind "$writable" "$writable"
findmnt --list --noheadings --output TARGET | sort -u | while IFS= read -r target; do
  case $target in
    "$writable" | /proc | /proc/* | /dev | /dev/* | /run | /run/* | /var/lib/*) ;;
    *) mount -o remount,bind,ro "$target" ;;
  esac
done
for folder in /run /dev/shm /var/lib /var/log /var/cache /var/tmp; do mount -t tmpfs tmpfs "$folder"; done
export TMPDIR=/run/tmp
mkdir -m 1777 "$TMPDIR"

# systemd-resolved keeps the file under /run.
case $resolver_file in
  /run/*) mkdir -p "${resolver_file%/*}" && echo "$resolver" >"$resolver_file" ;;
esac

# Sysctls belong to the whole machine, except those under net, of which each network namespace has its own.
mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,ro /proc/sys

# A kubelet sets these unless they have its values, so it is shown files that do.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

# Not exec: the shell stays to reap orphans.
"$@"
exit
