#!/bin/bash
# Trains across two hosts made of network namespaces, cuts one off, and continues the run once it is back.
# It needs root, iproute2 and MPICH's mpiexec. The hosts reach only each other, and are removed at the end.
set -euo pipefail

work=$(mktemp -d)
hosts=("singa-$$-a" "singa-$$-b")
addresses=(10.77.0.1 10.77.0.2)

processes() { for host in "${hosts[@]}"; do ip netns pids "$host"; done; }
clean_up() {
    processes | xargs -r kill -9 || true
    for host in "${hosts[@]}"; do ip netns delete "$host" || true; done
    rm -rf "$work"
}
fail() { echo "FAILED: $1" >&2; exit 1; }
trap clean_up EXIT

for host in "${hosts[@]}"; do ip netns add "$host"; done
ip link add wire netns "${hosts[0]}" type veth peer name wire netns "${hosts[1]}"
for place in 0 1; do
    ip -n "${hosts[place]}" address add "${addresses[place]}/30" dev wire
    ip -n "${hosts[place]}" link set lo up
    ip -n "${hosts[place]}" link set wire up
    mkdir "$work/${hosts[place]}"
done

# What ssh would be. Each host has its own name, its own cache and its own view of the folder that runs are in.
cat > "$work/remote" <<END
#!/bin/bash
while [[ \$1 == -* ]]; do shift; done
host=${hosts[0]}
[[ \$1 == ${addresses[1]} ]] && host=${hosts[1]}
shift
exec ip netns exec \$host unshare --uts --ipc sh -c \\
    "hostname \$host && mount --bind $work/\$host $work/here && exec \$*"
END
chmod +x "$work/remote"
mkdir "$work/here"

across() {
    UCX_TLS=tcp,self UCX_NET_DEVICES=wire FI_PROVIDER=tcp FI_TCP_IFACE=wire SINGA_THREADS=1 SINGA_HOME=$work/here/home \
        timeout 300 "$work/remote" "${addresses[0]}" mpiexec -launcher ssh -launcher-exec "$work/remote" -iface wire \
        -hosts "${addresses[0]},${addresses[1]}" -wdir "$work/here" -n 2 singa "$@" < /dev/null
}
transmitted() { ip netns exec "${hosts[1]}" cat /sys/class/net/wire/statistics/tx_bytes; }

echo "== What the second host puts on the wire in 200 steps, with start-up and headers"
for mode in plain half "sparse_topk cluster.fraction=0.01"; do
    before=$(transmitted)
    # shellcheck disable=SC2086
    across benchmark mnist-cnn cluster.mode=$mode --batch-size 4 --steps 197 | tail -n 1
    echo "$mode: $((($(transmitted) - before) / 200)) bytes a step"
done

echo "== A run whose second host is cut off"
job=(train quickstart snapshot.every_steps=20 log.report=false --out run)
across "${job[@]}" train.epochs=1000 > "$work/output" 2>&1 &
launcher=$!
until [[ -e $work/${hosts[0]}/run/previous.safetensors ]]; do
    kill -0 $launcher || { cat "$work/output"; fail "the run ended by itself"; }
    sleep 0.2
done
ip -n "${hosts[1]}" link set wire down
SECONDS=0
status=0
wait $launcher || status=$?
echo "mpiexec ended after $SECONDS s with status $status"
while [[ -n $(processes) ]] && ((SECONDS <= 30)); do sleep 0.2; done
echo "The last process was gone after $SECONDS s"
cat "$work/output"
((SECONDS <= 30 && status != 0)) || fail "the job did not end in time"
grep -q "Worker 1 on ${hosts[1]} has not answered" "$work/output" || fail "the host was not named"
[[ ! -e $work/${hosts[1]}/run ]] || fail "the second host wrote to its run folder"

echo "== The same run, once the host is back"
ip -n "${hosts[1]}" link set wire up
across "${job[@]}" train.epochs=2
