# etcd, the API server, the controller manager and the scheduler.

# kubectl as the administrator.
admin() {
    in_network control "$tools/bin/kubectl" --kubeconfig "$keys/admin.conf" --cache-dir "$work/kubectl" "$@"
}

# api_get PATH: much cheaper than kubectl, for polling.
api_get() {
    in_network control curl --silent --fail --max-time 5 --cacert "$keys/authority.crt" \
        --header @<(echo "Authorization: Bearer $(<"$keys/admin.token")") "https://$api_address:$api_port$1"
}

start_control_plane() {
    start_etcd
    start_api
    start_controllers
}

# The controllers start again too, as they do on losing their leadership. Otherwise they would back off for long.
resume_api() {
    [ -z "$(part_processes api)" ] || return 0
    kill_all part_processes controllers
    kill_all part_processes scheduler
    start_api
    start_controllers
}

start_controllers() {
    local common=(--kubeconfig "$keys/admin.conf" --leader-elect=false --secure-port 0)
    common+=(--kube-api-qps 500 --kube-api-burst 1000)
    start_part controllers control "$tools/libexec/kube-controller-manager" "${common[@]}" \
        --root-ca-file "$keys/authority.crt" --service-account-private-key-file "$keys/accounts.key" \
        --node-monitor-period 1s --node-monitor-grace-period 15s --flex-volume-plugin-dir "$work/flex"
    start_part scheduler control "$tools/libexec/kube-scheduler" "${common[@]}"
}

start_etcd() {
    local clients=http://127.0.0.1:2379 peers=http://127.0.0.1:2380
    start_part etcd control "$tools/libexec/etcd" --data-dir "$work/etcd" --unsafe-no-fsync --logger zap \
        --listen-client-urls "$clients" --advertise-client-urls "$clients" \
        --listen-peer-urls "$peers" --initial-advertise-peer-urls "$peers" --initial-cluster "default=$peers"
}

start_api() {
    local options=(
        --etcd-servers http://127.0.0.1:2379
        --bind-address "$api_address" --advertise-address "$api_address" --secure-port "$api_port"
        --service-cluster-ip-range "$service_range"
        --cert-dir "$keys" --tls-cert-file "$keys/api.crt" --tls-private-key-file "$keys/api.key"
        --client-ca-file "$keys/authority.crt" --token-auth-file "$keys/users.csv" --authorization-mode "Node,RBAC"
        --service-account-issuer https://kubernetes.default.svc
        --service-account-key-file "$keys/accounts.pub" --service-account-signing-key-file "$keys/accounts.key"
        --kubelet-client-certificate "$keys/api.crt" --kubelet-client-key "$keys/api.key"
        --kubelet-preferred-address-types InternalIP
        # As on most clusters, so that what refuses a privileged pod is the admission policy.
        --allow-privileged
        # The estimate waits for a cache that Debian's old etcd cannot report as fresh.
        --feature-gates SizeBasedListCostEstimate=false
    )
    start_part api control "$tools/libexec/kube-apiserver" "${options[@]}"
    await api "the API server did not start" api_get /readyz
}

stop_api() {
    kill_all part_processes api
}

await_services() {
    await "${nodes[0]}-proxy" "Services do not work" in_network control \
        curl --fail --max-time 1 --cacert "$keys/authority.crt" "https://$api_service/readyz"
}
