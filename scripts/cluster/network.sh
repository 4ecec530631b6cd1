# The network namespaces: `control`, which has the switch, and one each for the origin and the nodes.

networks=(control origin "${nodes[@]}")

network_file() {
    if [ "$1" = host ]; then echo /proc/self/ns/net; else echo "/run/netns/$cluster_name-$1"; fi
}

# in_network NETWORK COMMAND...
in_network() {
    env "${without_proxies[@]}" nsenter --net="$(network_file "$1")" -- "${@:2}"
}

make_network() {
    local network node
    for network in "${networks[@]}"; do
        ip netns add "$cluster_name-$network"
        in_network "$network" ip link set lo up
    done
    in_network control ip -batch - <<END
link add switch up type bridge
address add $api_address/24 dev switch
END
    plug_in origin "$origin_address"
    for node in "${nodes[@]}"; do
        plug_in "$node" "${node_address[$node]}"
        in_network "$node" tee /proc/sys/net/ipv4/ip_forward <<<1 >/dev/null
        # Without some route, a packet is refused before kube-proxy's rules can redirect it.
        in_network "$node" ip route add "$service_range" dev eth0
    done
    for node in "${nodes[@]}"; do route_to_pods "$node"; done
    route_services_through "${nodes[0]}"
}

plug_in() {
    local network=$1 address=$2
    in_network control ip -batch - <<END
link add to-$network type veth peer name eth0 netns $cluster_name-$network
link set to-$network master switch up
END
    in_network "$network" ip -batch - <<END
address add $address/24 dev eth0
link set eth0 up
END
}

route_to_pods() {
    local node=$1 network
    for network in "${networks[@]}"; do
        [ "$network" != "$node" ] || continue
        in_network "$network" ip route add "${node_pods[$node]}" via "${node_address[$node]}"
    done
}

# The control plane has no kube-proxy of its own.
route_services_through() {
    in_network control ip route replace "$service_range" via "${node_address[$1]}"
}

# Packets vanish, as in a real partition. The origin stays in reach, so that a test can see the pods live on.
cut_node() {
    local node=$1 other
    in_network "$node" nft --file - <<END
table ip partition {
    chain arriving { type filter hook prerouting priority raw; ip saddr $api_address drop; }
    chain leaving { type filter hook postrouting priority filter; ip daddr $api_address drop; }
}
END
    for other in "${nodes[@]}"; do is_cut "$other" || route_services_through "$other"; done
}

join_node() {
    is_cut "$1" || return 0
    in_network "$1" nft delete table ip partition
    route_services_through "$1"
}

is_cut() {
    in_network "$1" nft list table ip partition >/dev/null 2>&1
}

# The processes in the control plane's namespace, where only with-cluster and its command have started anything.
control_processes() {
    local process namespace
    namespace=$(network_file control)
    for process in /proc/[0-9]*; do
        if [ "$process/ns/net" -ef "$namespace" ]; then echo "${process#/proc/}"; fi
    done
}
