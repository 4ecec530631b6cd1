# Runs in the guest's root before its first boot. Docker, logind and AppArmor keep Debian's defaults.
set -eu
export PATH=/usr/sbin:/usr/bin

echo guest >/etc/hostname
echo "127.0.0.1 localhost guest" >/etc/hosts
echo "nameserver 10.99.0.1" >/etc/resolv.conf
echo "/dev/vda / ext4 defaults 0 0" >/etc/fstab
echo STOCKADE_OFFLINE=1 | tee /etc/default/stockade >/etc/environment
echo "AuthorizedKeysFile /etc/ssh/authorized_keys" >/etc/ssh/sshd_config.d/tests.conf
ln -s /opt/stockade/bin/stockade /usr/local/bin/
# The script that sets up a rootless engine looks for `docker` beside itself.
ln -s /usr/share/docker.io/contrib/dockerd-rootless*.sh /usr/bin/
chmod -R a+rX /srv /etc/ssh/authorized_keys

cat >/etc/systemd/network/qemu.network <<END
[Match]
Driver=virtio_net

[Network]
Address=10.0.2.15/24
Gateway=10.0.2.2
END

cat >/etc/systemd/system/mock.service <<END
[Service]
WorkingDirectory=/srv
ExecStartPre=ip address replace 10.99.0.1/32 dev lo
ExecStart=/opt/stockade/bin/python -m tests.guest.mock

[Install]
WantedBy=multi-user.target
END

systemctl --quiet enable systemd-networkd mock
# They would only take the emulator's time.
systemctl --quiet mask systemd-networkd-wait-online.service apt-daily.timer apt-daily-upgrade.timer \
    dpkg-db-backup.timer e2scrub_all.timer e2scrub_reap.service fstrim.timer getty.target

# One uses the system's engine, and the other runs an engine of its own. Neither has the agents' UID.
useradd --create-home --uid 1500 --groups docker member
useradd --create-home --uid 1501 rootless
cp -al /root/.cache /home/rootless/
find /home/rootless/.cache -type d -exec chown rootless: {} +
