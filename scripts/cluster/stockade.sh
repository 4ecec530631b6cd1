# Sets Stockade up on the cluster with the commands that an operator would use.

namespace=stockade

make_home() {
    mkdir --mode=700 "$home"
    print_kubeconfig "$namespace" "tokenFile: $home/cluster-token" >"$home/kubeconfig"
    cat >"$home/config.yaml" <<END
kubernetes:
  namespace: $namespace
  kubeconfig: ./kubeconfig
  registry: localhost:$registry_port/stockade
memory_overcommit: 64
END
}

# In the host's network, where a first build finds its packages.
run_stockade() (
    enter_cgroup setup
    exec env --unset=STOCKADE_URL STOCKADE_HOME="$home" STOCKADE_OFFLINE=1 "$venv/bin/stockade" "$@" </dev/null
)

push_latest() {
    local name
    for name in agent gate; do
        docker tag "stockade/$name" "localhost:$registry_port/stockade/$name:latest"
        docker push "localhost:$registry_port/stockade/$name:latest" >&2
        docker rmi "localhost:$registry_port/stockade/$name:latest" >&2
        echo "localhost:$registry_port/stockade/$name:latest"
    done
}

provide_images() {
    local node images pull pulls=()
    push_latest >"$work/images" 2>"$logs/push.log" || fail_with_log push "Stockade's images could not be pushed"
    mapfile -t images <"$work/images"
    for node in "${nodes[@]}"; do
        pull_images "$node" "${images[@]}" &
        pulls+=($!)
    done
    save_layers
    for pull in "${pulls[@]}"; do wait "$pull"; done
}

install_stockade() {
    admin create namespace "$namespace" >/dev/null
    cp "$keys/admin.token" "$home/cluster-token"
    # No pod is admitted before the controllers have given its namespace this account.
    await controllers "the controllers did not start" api_get "/api/v1/namespaces/$namespace/serviceaccounts/default"
}
