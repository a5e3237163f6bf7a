#!/bin/bash
# Usage: scripts/rigs/slurm.sh COMMAND...
# Runs COMMAND where srun and sbatch reach a private Slurm, whose two nodes of 4 processors are the
# hosts of hosts.sh. Exits with 77 without root, or without the `jobs` group of packages.txt.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [ "$1" != --inside ]; then
  if [ "$(id -u)" != 0 ] || ! type munged slurmctld slurmd srun >/dev/null; then
    echo "needs root, munge and Slurm" >&2
    exit 77
  fi
  exec "$(dirname "$0")/hosts.sh" 2 "$0" --inside "$@"
fi
shift

home=/run/rig/slurm
mkdir -p $home/{state,h0,h1} /run/munge
chmod 755 /run /run/rig $home /run/munge
export SLURM_CONF=$home/slurm.conf
cat >$SLURM_CONF <<END
ClusterName=rig
SlurmctldHost=head(10.0.0.254)
SlurmUser=root
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/%n
SlurmctldPidFile=$home/head.pid
SlurmdPidFile=$home/%n.pid
SlurmctldLogFile=$home/head.log
SlurmdLogFile=$home/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
NodeName=h[0-1] NodeAddr=10.0.0.[1-2] CPUs=4
PartitionName=all Nodes=ALL Default=YES
END
# The hosts see no control groups. Told that they are of version 1, Slurm leaves them alone.
echo CgroupPlugin=cgroup/v1 >$home/cgroup.conf

(umask 077 && head -c 128 /dev/urandom >$home/munge.key)
munged --force --key-file $home/munge.key --log-file $home/munge.log --seed-file $home/munge.seed
give_up() {
  echo "Slurm did not start" >&2
  tail $home/*.log >&2
  exit 1
}
{ slurmctld && on h0 slurmd && on h1 slurmd; } || give_up

until [ "$(sinfo --noheader --states=idle --format=%D)" = 2 ]; do
  [ $SECONDS -lt 60 ] || give_up
  sleep 0.1
done
exec "$@"
