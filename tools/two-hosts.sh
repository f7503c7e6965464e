#!/usr/bin/env bash
# Trains two ranks in two network namespaces that one virtual cable joins, then pulls the cable.
# It checks that TCP gives the weights of two ranks on one host, and that a run whose link has gone
# times out and resumes exactly. It needs root, iproute2, and MPICH's mpiexec on the PATH.
set -euo pipefail
PYTHON=${PYTHON:-python3}
export PYTHONPATH=$(realpath "$(dirname "$0")/..") CAFFELITE_NUM_THREADS=1

hosts=("caffelite-$$-0" "caffelite-$$-1")
folder=$(mktemp -d)
clean_up() {
    for host in "${hosts[@]}"; do
        ip netns pids "$host" | xargs -r kill -KILL
        ip netns delete "$host"
    done
    rm -r "$folder"
}
trap clean_up EXIT
cd "$folder"

for host in "${hosts[@]}"; do ip netns add "$host"; done
ip link add cable netns "${hosts[0]}" type veth peer name cable netns "${hosts[1]}"
for rank in 0 1; do
    ip -n "${hosts[rank]}" address add "10.0.0.$((rank + 1))/24" dev cable
    ip -n "${hosts[rank]}" link set lo up
    ip -n "${hosts[rank]}" link set cable up
done

# It stands in for ssh: mpiexec calls it with -x, a host's name and a command.
printf '#!/bin/sh\nhost=$2; shift 2; exec ip netns exec "$host" sh -c "$*"\n' >enter
chmod +x enter

train=("$PYTHON" -m caffelite train -solver solver.prototxt)
across=(
    ip netns exec "${hosts[0]}" env MPIR_CVAR_NOLOCAL=1 FI_PROVIDER=tcp UCX_TLS=tcp
    mpiexec -launcher ssh -launcher-exec "$PWD/enter" -iface cable
    -hosts "${hosts[0]},${hosts[1]}" -n 2
)

"$PYTHON" -c 'from caffelite.cli.demo import files; files.write_all(files.load_sample(), 150)'
printf 'snapshot: 50\ntest_initialization: false\n' >>solver.prototxt

echo "== Two ranks on one host"
mpiexec -n 2 "${train[@]}" 2>one-host.log
mv lenet_iter_150.caffemodel expected
rm lenet_iter_*

echo "== Two ranks on two hosts"
"${across[@]}" "${train[@]}" 2>two-hosts.log
cmp expected lenet_iter_150.caffemodel
rm lenet_iter_*
sent=$(ip netns exec "${hosts[1]}" cat /sys/class/net/cable/statistics/tx_bytes)
echo "The weights are the same. Rank 1 has sent $((sent / 1000000)) MB through the cable."

echo "== The cable is pulled after iteration 50"
CAFFELITE_MPI_TIMEOUT=10 "${across[@]}" "${train[@]}" >pulled.log 2>&1 &
until [[ -e lenet_iter_50.solverstate ]]; do
    kill -0 $!
    sleep 0.05
done
ip -n "${hosts[1]}" link set cable down
timeout 60 sh -c 'until grep "no answer" pulled.log; do sleep 0.5; done'
sleep 3
if kill -0 $!; then echo "mpiexec still waits for the host that it cannot reach."; fi

echo "== The cable is back"
ip -n "${hosts[1]}" link set cable up
if wait $!; then exit 1; fi
echo "mpiexec has ended with a failure."
"${across[@]}" "${train[@]}" -resume 2>resumed.log
grep -o 'Resuming from.*' resumed.log
cmp expected lenet_iter_150.caffemodel
echo "The resumed run has ended on the same weights."
