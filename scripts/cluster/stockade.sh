# Sets Stockade up on the cluster with the commands that an operator would use.

namespace=stockade
account=stockade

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
run_stockade() {
    STOCKADE_HOME="$home" STOCKADE_OFFLINE=1 "$venv/bin/stockade" "$@" </dev/null
}

provide_images() {
    local node images pull pulls=()
    run_stockade kubernetes push >"$work/images" 2>"$logs/push.log" ||
        fail_with_log push "Stockade's images could not be pushed"
    mapfile -t images <"$work/images"
    for node in "${nodes[@]}"; do
        pull_images "$node" "${images[@]}" &
        pulls+=($!)
    done
    save_layers
    for pull in "${pulls[@]}"; do wait "$pull"; done
}

install_stockade() {
    { run_stockade kubernetes manifests | admin apply --filename -; } >"$logs/manifests.log" 2>&1 ||
        fail_with_log manifests "Stockade's manifests could not be applied"
    admin create token "$account" --namespace "$namespace" --duration 720h >"$home/cluster-token"
}

# No pod is admitted before the controllers have given its namespace an account, and counted what its quota covers.
await_admission() {
    local each
    for each in default "$namespace"; do
        await controllers "the controllers did not start" api_get "/api/v1/namespaces/$each/serviceaccounts/default"
    done
    await controllers "the quota was not taken up" quota_is_counted
}

quota_is_counted() {
    [[ $(api_get "/api/v1/namespaces/$namespace/resourcequotas") == *'"used"'* ]]
}
