# The cluster's certificate authority, keys and kubeconfigs, all new for each cluster.

make_credentials() {
    local node
    mkdir --mode=700 "$keys"
    make_certificate authority /CN=stockade-test-cluster -addext keyUsage=critical,keyCertSign
    # The API server also shows this one to the kubelets, which ask for a member of that group.
    make_certificate api /O=system:masters/CN=kube-apiserver -CA "$keys/authority.crt" -CAkey "$keys/authority.key" \
        -addext basicConstraints=critical,CA:FALSE \
        -addext "subjectAltName=IP:$api_address,IP:$api_service,DNS:kubernetes.default.svc"
    openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$keys/accounts.key"
    openssl pkey -in "$keys/accounts.key" -pubout -out "$keys/accounts.pub"
    add_user admin admin system:masters
    for node in "${nodes[@]}"; do add_user "$node" "system:node:$node" system:nodes; done
}

# make_certificate FILE SUBJECT OPTION...
make_certificate() {
    openssl req -x509 -days 30 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj "$2" \
        -keyout "$keys/$1.key" -out "$keys/$1.crt" "${@:3}" 2>>"$logs/openssl.log" ||
        fail_with_log openssl "a certificate could not be made"
}

add_user() {
    local file=$1 user=$2 group=$3 token
    token=$(openssl rand -hex 24)
    echo "$token" >"$keys/$file.token"
    echo "$token,$user,$user,$group" >>"$keys/users.csv"
    print_kubeconfig default "token: \"$token\"" >"$keys/$file.conf"
}

# print_kubeconfig NAMESPACE LOGIN
print_kubeconfig() {
    cat <<END
apiVersion: v1
kind: Config
current-context: test
contexts:
  - name: test
    context: {cluster: test, user: test, namespace: $1}
clusters:
  - name: test
    cluster:
      server: https://$api_address:$api_port
      certificate-authority-data: $(base64 --wrap=0 "$keys/authority.crt")
users:
  - name: test
    user:
      $2
END
}
