# The nodes, seen from outside. Each is a set of namespaces with containerd, a kubelet, kube-proxy and a provisioner.

start_node() {
    local node=$1
    mkdir -p "$work/$node"/{lib,log,cni,volumes,"registries/localhost:$registry_port"}
    configure_containerd "$node"
    configure_kubelet "$node"
    start_part "$node" "$node" unshare --mount --uts --ipc --cgroup --pid --fork --mount-proc --propagation private \
        "$tools/libexec/catatonit" -- "$parts/boot-node" "$node"
    await "$node" "$node did not start" record_first_process "$node"
}

# The process whose id is 1 in the node. Its namespaces are the node's.
record_first_process() {
    local process
    for process in $(part_processes "$1"); do
        if grep --quiet --perl-regexp '^NSpid:.*\t1$' "/proc/$process/status"; then
            echo "$process" >"$work/$1/pid"
            return
        fi
    done
    return 1
}

# in_node NODE COMMAND...
in_node() (
    local node=$1 first
    first=$(<"$work/$node/pid")
    # The id may since have gone to another process.
    grep --quiet --no-messages ":/$cluster_name/$node" "/proc/$first/cgroup" || fail_with_log "$node" "$node has ended"
    enter_cgroup "$node"
    exec env "${without_proxies[@]}" CONTAINERD_NAMESPACE=k8s.io \
        nsenter --target "$first" --mount --uts --ipc --cgroup --pid --net -- "${@:2}"
)

# start_in_node NODE NAME COMMAND...: leaves the process's id, as the node counts, in its /run/NAME.pid.
start_in_node() {
    # shellcheck disable=SC2016
    in_node "$1" setsid --fork sh -c 'echo $$ >"/run/$0.pid" && exec "$@"' "${@:2}" </dev/null >>"$logs/$1-$2.log" 2>&1
}

# signal_in_node NODE NAME SIGNAL: fails if that process has ended.
signal_in_node() {
    # shellcheck disable=SC2016
    in_node "$1" sh -c 'read -r pid <"/run/$0.pid" && kill "-$1" "$pid"' "$2" "$3" 2>/dev/null
}

# Not by its socket: until the node has mounted its own /run, the one there is the host's.
await_containerd() {
    await "$1" "containerd did not start on $1" grep --quiet "containerd successfully booted" "$logs/$1.log"
}

register_node() {
    local node=$1
    await_containerd "$node"
    in_node "$node" ctr images import "$tools/pause.tar" >/dev/null
    start_kubelet "$node"
    start_in_node "$node" provisioner "$venv/bin/python" "$parts/provisioner.py" \
        "$node" "$work/$node/volumes" "https://$api_address:$api_port" "$keys/authority.crt" "$keys/admin.token"
    # The zeros leave the kernel's connection tracking as it is, whose size is shared with the host.
    start_in_node "$node" proxy "$tools/libexec/kube-proxy" --kubeconfig "$keys/admin.conf" \
        --proxy-mode iptables --cluster-cidr "$pod_range" --oom-score-adj 0 --conntrack-max-per-core 0 \
        --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
}

start_kubelet() {
    local node=$1
    if signal_in_node "$node" kubelet 0; then return; fi
    # The kubelet would take seconds over each empty cgroup of a container that has ended meanwhile.
    find /sys/fs/cgroup/*/"$cluster_name/$node/kubepods" -depth -type d -regex '.*/[0-9a-f]+' \
        -exec rmdir {} + 2>/dev/null || true
    start_in_node "$node" kubelet "$tools/libexec/kubelet" --config "$work/$node/kubelet.yaml" \
        --kubeconfig "$keys/$node.conf" --node-ip "${node_address[$node]}"
}

stop_kubelet() {
    while signal_in_node "$1" kubelet KILL; do sleep 0.05; done
    in_node "$1" rm -f /run/kubelet.pid
}

await_node() {
    await "$1-kubelet" "$1 did not become ready" is_ready "$1"
}

# After a fault, the node's status may be about to turn stale. A new heartbeat rules that out.
await_heartbeat() {
    await "$1-kubelet" "$1 sends no heartbeat" has_new_heartbeat "$1" "$(heartbeat "$1")"
}

heartbeat() {
    api_get "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/$1" | grep '"renewTime"'
}

has_new_heartbeat() {
    local latest
    latest=$(heartbeat "$1") && [ "$latest" != "$2" ]
}

# The kubelet answers the API server, reports that it is ready, and no taint of an earlier fault keeps pods away.
is_ready() {
    local described
    api_get "/api/v1/nodes/$1/proxy/healthz" && described=$(api_get "/api/v1/nodes/$1") &&
        [[ $described == *'"KubeletReady"'* && ! $described =~ node.kubernetes.io/(not-ready|unreachable) ]]
}

pull_images() {
    local node=$1 image
    await_containerd "$node"
    for image in "${@:2}"; do
        in_node "$node" ctr images pull --hosts-dir "$work/$node/registries" "$image" >"$logs/$node-pull.log" 2>&1 ||
            fail_with_log "$node-pull" "$node could not pull $image"
    done
}

import_image() {
    docker save "$2" | in_node "$1" ctr images import - >/dev/null
}

configure_containerd() {
    local node=$1 folder="$work/$1"
    cat >"$folder/containerd.toml" <<END
version = 2
# It would make a folder in the host's /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$pause_image"
disable_apparmor = true
# Lowering a score takes CAP_SYS_RESOURCE, which root may lack.
restrict_oom_score_adj = true
cni = {bin_dir = "$tools/cni", conf_dir = "$folder/cni"}
registry = {config_path = "$folder/registries"}
END
    cat >"$folder/registries/localhost:$registry_port/hosts.toml" <<END
server = "http://$api_address:$registry_port"
[host."http://$api_address:$registry_port"]
END
    # Routed, not bridged: the replies of a Service's pod then pass kube-proxy's rules on any kernel.
    cat >"$folder/cni/pods.conflist" <<END
{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "ptp",
    "ipam": {"type": "host-local", "subnet": "${node_pods[$node]}", "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}
END
}

configure_kubelet() {
    cat >"$work/$1/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: ${node_address[$1]}
authentication:
  x509: {clientCAFile: $keys/authority.crt}
clusterDNS: [$origin_address]
resolvConf: ""
maxPods: 200
podPidsLimit: 256
kubeAPIQPS: 500
kubeAPIBurst: 1000
registryPullQPS: 0
nodeLeaseDurationSeconds: 12

# The node shares the host's kernel, and takes it as it is.
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
volumePluginDir: /var/lib/kubelet/volume-plugins

# The host's free memory and disk say nothing about this node.
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 0%
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
END
}
