#!/usr/bin/env bash
# Runs a command beside a one-node Slurm with the partitions `cpu`, `gpu`, `hidden` and `urgent`, which preempts:
#   tests/slurm.sh snakemake --profile slurm
# The two GPUs are names only. It needs Debian's slurm-wlm and munge, and listens on loopback alone.
set -euo pipefail
PATH=$PATH:/usr/sbin
state=$(mktemp -d)
host=$(hostname -s)
user=$(id -un)
port=${SLURM_TEST_PORT:-16817}

stop() {
    scancel --user "$user" 2>/dev/null || true
    for daemon in slurmd slurmctld munged; do
        [ ! -f "$state/$daemon.pid" ] || kill "$(cat "$state/$daemon.pid")" || true
    done
    sleep 1
    rm -rf "$state"
}

mkdir "$state"/{saved,spool}
chmod 755 "$state"
ln -s /dev/null "$state/gpu0"
ln -s /dev/null "$state/gpu1"
echo "Name=gpu Type=a100 File=$state/gpu[0-1]" >"$state/gres.conf"

export SLURM_CONF=$state/slurm.conf
printf '%s\n' \
    ClusterName=orientprobe "SlurmctldHost=$host(127.0.0.1)" "SlurmctldPort=$port" "SlurmdPort=$((port + 1))" \
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny "SlurmUser=$user" "SlurmdUser=$user" \
    "AuthInfo=socket=$state/munge.sock" "StateSaveLocation=$state/saved" "SlurmdSpoolDir=$state/spool" \
    "SlurmctldPidFile=$state/slurmctld.pid" "SlurmdPidFile=$state/slurmd.pid" \
    "SlurmctldLogFile=$state/slurmctld.log" "SlurmdLogFile=$state/slurmd.log" \
    ProctrackType=proctrack/linuxproc TaskPlugin=task/none JobAcctGatherType=jobacct_gather/none \
    MpiDefault=none MailProg=/bin/true SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory \
    SchedulerParameters=batch_sched_delay=0,sched_interval=1 SlurmdParameters=config_overrides \
    DefMemPerCPU=500 ReturnToService=2 KillWait=5 MinJobAge=1800 GresTypes=gpu \
    "NodeName=$host NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:a100:2" \
    "PartitionName=cpu Nodes=ALL Default=YES MaxTime=INFINITE State=UP" \
    "PartitionName=gpu Nodes=ALL MaxTime=INFINITE State=UP" \
    "PartitionName=hidden Nodes=ALL MaxTime=INFINITE State=UP Hidden=YES" \
    PreemptType=preempt/partition_prio PreemptMode=CANCEL \
    "PartitionName=urgent Nodes=ALL MaxTime=INFINITE State=UP PriorityTier=2" >"$SLURM_CONF"
trap stop EXIT

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.sock" --pid-file "$state/munged.pid" \
    --log-file "$state/munged.log" --seed-file "$state/munged.seed"
slurmctld
slurmd
for _ in $(seq 60); do
    [ "$(sinfo --noheader --partition gpu --format %t 2>/dev/null)" != idle ] || break
    sleep 0.5
done
sinfo >&2
"$@"
