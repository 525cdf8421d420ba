# shellcheck shell=bash
# The part of ./demo that makes it a good guest: it moves into a cluster only if nothing of Paddock's is there, so all
# that has Paddock's name afterwards is the demo's to remove. It keeps to bash 3.2, which macOS has.
config=$(dirname "${BASH_SOURCE[0]}")/../../examples/operator/config
cache_dir=paddock-demo # in each node's /var/lib
paddock_key='^paddock\.(dev|node-restriction\.kubernetes\.io)/'
nodes=() work='' guest_image='' operator_pid='' moved_in='' has_caches=''

fail() { echo "demo: $*" >&2; exit 1; }

# move_in CONTEXT IMAGE: chooses the nodes, and installs Paddock's resources until the script ends.
move_in() {
  local tool
  for tool in kubectl jq; do command -v $tool >/dev/null || fail "install $tool."; done
  work=$(mktemp -d) guest_image=$2
  # No trap only exits: a signal that came just as the exit trap began would end the script with nothing removed.
  trap 'leave $?' EXIT
  trap 'leave 130' INT
  trap 'leave 143' TERM HUP PIPE

  # With a kubeconfig of one context, no later command can reach another cluster or change the user's file.
  kubectl config view --minify --flatten --context "$1" >"$work/kubeconfig" ||
    fail "cannot use the context \"$1\". \"kubectl config get-contexts\" lists yours."
  export KUBECONFIG=$work/kubeconfig
  kubectl get nodes -o json >"$work/nodes.json" || fail "cannot list the nodes of \"$1\"."
  refuse_if_installed "$1"
  choose_nodes "$1"

  moved_in=yes
  if ! kubectl create -f "$config/namespace.yaml" >/dev/null; then
    moved_in='' # If the namespace exists now, it is somebody else's.
    fail "cannot create Paddock's namespace in \"$1\". The demo needs an administrator's rights."
  fi
  kubectl create -f "$config/crd" -f "$config/rbac" >/dev/null
  kubectl wait --for condition=Established -f "$config/crd" >/dev/null
  run_on_nodes probe true || fail "the nodes cannot run $guest_image with a hostPath. IMAGE= names another busybox."
}

refuse_if_installed() {
  local found
  found=$(
    kubectl get --ignore-not-found -o name -f "$config/namespace.yaml" -f "$config/crd" -f "$config/rbac" &&
      kubectl get --ignore-not-found -o name namespace paddock-etl &&
      jq -r --arg key "$paddock_key" '.items[]
        | select([(.metadata | .labels, .annotations | keys?)[], .spec.taints[]?.key] | any(test($key)))
        | "node/" + .metadata.name' "$work/nodes.json"
  ) || fail "cannot tell whether Paddock is installed in \"$1\". The demo needs an administrator's rights."
  [[ -z $found ]] || fail "Paddock is already in \"$1\", so the demo leaves it alone. Use another cluster. Found:"$'\n'"$found"
}

choose_nodes() {
  local node
  for node in $(jq -r '[.items[]
    | select(.metadata.labels["kubernetes.io/os"] == "linux" and all(.spec.taints[]?; .effect == "PreferNoSchedule"))
    | select(any(.status.conditions[]?; .type == "Ready" and .status == "True"))
    | .metadata.name][:3][]' "$work/nodes.json"); do
    nodes+=("$node")
  done
  ((${#nodes[@]})) || fail "\"$1\" has no Linux node that is ready and has no taint."
}

# run_on_nodes NAME COMMAND...: runs a pod on each node, which has the node's /var/lib at /host.
run_on_nodes() {
  local deadline=$((SECONDS + 180)) pods
  printf '%s\n' "${@:2}" | jq -Rn --arg name "$1" --arg image "$guest_image" '[inputs] as $command | $ARGS.positional[] | {
    apiVersion: "v1", kind: "Pod", metadata: {namespace: "paddock-system", generateName: ($name + "-"), labels: {demo: $name}},
    spec: {nodeName: ., restartPolicy: "Never", serviceAccountName: "paddock-operator", automountServiceAccountToken: false,
      volumes: [{name: "host", hostPath: {path: "/var/lib", type: "Directory"}}],
      containers: [{name: $name, image: $image, command: $command, volumeMounts: [{name: "host", mountPath: "/host"}]}]}}' \
    --args "${nodes[@]}" | kubectl create -f - >/dev/null || return
  while ((SECONDS < deadline)); do
    pods=$(kubectl get pods -n paddock-system -l "demo=$1" -o json) || return
    if jq -e 'all(.items[]; .status.phase == "Succeeded")' <<<"$pods" >/dev/null; then return 0; fi
    if jq -er '.items[] | .spec.nodeName as $node | .status.containerStatuses[]?.state[]
      | select(.reason // "" | test("Err|Image")) | "demo: \($node): \(.reason) \(.message // "")"' <<<"$pods" >&2; then return 1; fi
    sleep 0.3
  done
  return 1
}

# start_operator PROGRAM FLAG...: runs it on this machine, with the rights that its manifests give it.
# Pods that are on the nodes already are ignored: neither waited for nor evicted.
start_operator() {
  local kubeconfig=$work/operator.kubeconfig token
  token=$(kubectl -n paddock-system create token paddock-operator)
  cp "$KUBECONFIG" "$kubeconfig"
  kubectl --kubeconfig "$kubeconfig" config set-credentials paddock-demo --token "$token" >/dev/null
  kubectl --kubeconfig "$kubeconfig" config set-context --current --user paddock-demo >/dev/null
  has_caches=yes
  "$1" --kubeconfig "$kubeconfig" --helper-image "$guest_image" --cache-root "/var/lib/$cache_dir" --foreign-pods Ignore "${@:2}" \
    >"$work/operator.log" 2>&1 &
  operator_pid=$!
}

leave() {
  trap '' INT TERM HUP PIPE
  trap - EXIT
  local status=$1
  set +e
  if [[ $operator_pid ]]; then
    kill -KILL "$operator_pid" 2>/dev/null
    wait "$operator_pid" 2>/dev/null
  fi
  if [[ $moved_in ]]; then
    printf '\n== The demo removes what it has added\n'
    # In a process group of its own, which a second Ctrl-C does not reach, and with no need of a terminal.
    set -m
    move_out >"$work/removal.log" 2>&1 </dev/null &
    set +m
    if ! wait $!; then
      cat "$work/removal.log" >&2
      echo "demo: some of it is left. Look for Paddock's namespaces, CRDs and roles, and on ${nodes[*]} for its labels, taints and /var/lib/$cache_dir." >&2
      status=1
    fi
  fi
  rm -rf "$work"
  exit "$status"
}

# move_out does without the operator, which may be what has failed. It goes on after an error, and then fails.
move_out() {
  local node cluster status=0
  for node in "${nodes[@]}"; do
    # The Node may change between the read and the write.
    unmark "$node" || unmark "$node" || unmark "$node" || status=1
  done
  if [[ $has_caches ]]; then
    # The pods go first, or one could write to a cache after its removal.
    kubectl delete pods --all -n paddock-etl --now --timeout 3m || status=1
    kubectl delete pods --all -n paddock-system --now --timeout 3m || status=1
    run_on_nodes remove rm -rf "/host/$cache_dir" || status=1
    if [[ $(kubectl get virtualclusters.paddock.dev etl --ignore-not-found -o name) ]]; then
      kubectl patch virtualclusters.paddock.dev etl --type merge -p '{"metadata": {"finalizers": null}}' || status=1
    fi
    for cluster in $(kubectl get tenantclusters.paddock.dev -n paddock-etl -o name); do
      kubectl patch -n paddock-etl "$cluster" --type merge -p '{"metadata": {"finalizers": null}}' || status=1
    done
    kubectl delete events -n default --field-selector involvedObject.apiVersion=paddock.dev/v1alpha1 || status=1
  fi
  kubectl delete --ignore-not-found --timeout 3m namespace paddock-etl paddock-system || status=1
  kubectl annotate namespace kube-public settings.paddock.dev/paddock-operator- || status=1
  kubectl get persistentvolumes -o json | jq '.items |= map(select(.spec.claimRef.namespace == "paddock-etl"))' >"$work/volumes.json" || status=1
  if jq -e '.items[0]' "$work/volumes.json" >/dev/null; then
    kubectl delete --ignore-not-found --timeout 3m -f "$work/volumes.json" || status=1
  fi
  kubectl delete --ignore-not-found --timeout 3m -f "$config/rbac" -f "$config/crd" || status=1
  return $status
}

# unmark NODE: takes off Paddock's labels, taints and annotations, and the autoscalers' annotations that the node did not have.
unmark() {
  local patch
  patch=$(kubectl get node "$1" -o json | jq --arg key "$paddock_key" --slurpfile before "$work/nodes.json" '
    .metadata.name as $name
    | ($before[0].items[] | select(.metadata.name == $name) | .metadata.annotations // {}) as $had
    | (["cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt"] - ($had | keys)) as $added
    | def removals: . // {} | with_entries(select(.key | test($key) or IN($added[])) | .value = null);
    {metadata: (.metadata | {resourceVersion, labels: (.labels | removals), annotations: (.annotations | removals)}),
      spec: {taints: [.spec.taints[]? | select(.key | test($key) | not)]}}') &&
    kubectl patch node "$1" --type merge -p "$patch"
}
