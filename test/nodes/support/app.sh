#!/bin/sh
# What a test container runs unless it has a command. It serves its pod's name at http://ADDRESS:8080/ until it is
# stopped, or until an exit code is written to the pipe /tmp/exit.
trap 'exit 143' TERM
mkdir -p /tmp/www
hostname >/tmp/www/index.html
# The containers of a pod share the port, and the first one gets it.
httpd -p 8080 -h /tmp/www
mkfifo /tmp/exit
exec 3<>/tmp/exit
read -r code <&3
exit "$code"
