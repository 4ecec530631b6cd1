set -e
echo '127.0.0.1 db.internal' >>/etc/hosts
printf 'ledger\t\t7411/tcp\n' >>/etc/services
mkdir /etc/ledger
cat >/etc/ledger/client.ini <<EOF
[database]
host = db.internal
EOF
ln -sf /usr/share/zoneinfo/Asia/Tokyo /etc/localtime
dpkg-reconfigure -f noninteractive tzdata
echo 'export LEDGER_STAGE=test' >/etc/profile.d/ledger.sh
