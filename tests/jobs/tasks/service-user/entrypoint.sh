#!/bin/sh
set -e
service status start
touch /run/booted
exec "$@"
