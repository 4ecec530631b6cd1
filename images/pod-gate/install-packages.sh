# Installs the Debian packages that are named. A build without a network has them, and all they need, in /tmp/fetched.
set -e
export DEBIAN_FRONTEND=noninteractive
if [ -n "$(ls /tmp/fetched)" ]; then
    for file in /tmp/fetched/*.deb; do
        if dpkg -s "$(dpkg-deb --field "$file" Package)" >/dev/null 2>&1; then rm "$file"; fi
    done
    dpkg --install /tmp/fetched/*.deb
else
    apt-get update
    apt-get install -y --no-install-recommends "$@"
fi
rm -rf /tmp/fetched /var/lib/apt/lists/* "$0"
