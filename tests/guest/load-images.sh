# Usage: unshare --mount --net --pid --fork sh load-images.sh TREE
# Has the guest's own dockerd load TREE/images.tar into the guest's root, on the host. In the emulator that takes minutes.
set -eu
[ $$ = 1 ] || { echo "$0 needs namespaces of its own" >&2; exit 2; }

mount --bind "$1" "$1"
cd "$1"
mount --rbind /dev dev
mount --rbind /sys sys
mount -t proc proc proc
mount -t tmpfs tmpfs run
pivot_root . mnt
export PATH=/usr/sbin:/usr/bin
hash -r
umount --lazy /mnt

env -i PATH=$PATH dockerd --storage-driver overlay2 --bridge none --iptables=false --ip-forward=false >&2 &
timeout 300 sh -c 'until test -S /run/docker.sock; do sleep 0.2; done'
env -i docker load --input /images.tar
rm /images.tar
kill $!
wait
find /var/lib/docker -mindepth 1 -maxdepth 1 ! -name image ! -name overlay2 -exec rm -r {} +
