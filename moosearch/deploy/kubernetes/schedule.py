"""Replicas that follow a daily profile: a CronJob for each hour in which their count changes.

A HorizontalPodAutoscaler would need a metrics adapter that a cluster does not come with. The profile is
known, so ``kubectl scale`` gives each hour exactly the replicas that were priced.
"""

from moosearch.deploy.kubernetes.containers import SECURITY_CONTEXT
from moosearch.deploy.kubernetes.images import tool_image
from moosearch.deploy.kubernetes.naming import Manifest, Names
from moosearch.deploy.kubernetes.workloads import PoolWorkloads
from moosearch.design.autoscaling import Autoscaling

#: New replicas are started this long before their hour, so that they have loaded their weights by then.
LEAD_MINUTES = 10
TIME_ZONE = "Etc/UTC"

_HOURS = 24


def schedule_manifests(names: Names, pools: list[PoolWorkloads], autoscaling: Autoscaling) -> list[Manifest]:
    """None at all if the replicas are the same all day."""
    by_pool = [autoscaling.replicas_by_hour(pool.servers.pool.deployment.replicas) for pool in pools]
    by_hour = [[int(replicas[hour]) for replicas in by_pool] for hour in range(_HOURS)]
    account = names.part("scale")
    jobs = []
    for hour, counts in enumerate(by_hour):
        earlier = by_hour[hour - 1]
        if counts == earlier:
            continue
        # All pools follow one profile, so none shrinks while another grows.
        is_growing = sum(counts) > sum(earlier)
        when = f"{60 - LEAD_MINUTES} {(hour - 1) % _HOURS}" if is_growing else f"0 {hour}"
        containers = [_scaling(pool, count) for pool, count in zip(pools, counts, strict=True)]
        jobs.append(_cron_job(names, f"{account}-{hour:02d}", f"{when} * * *", account, containers))
    if not jobs:
        return []
    return [*names.account(account, [rule for pool in pools for rule in _rules(pool)]), *jobs]


def _workload_names(pool: PoolWorkloads) -> list[str]:
    return [pool.names.part(component) for component in pool.components]


def _scaling(pool: PoolWorkloads, replicas: int) -> Manifest:
    return {
        "name": pool.servers.pool.role,
        "image": tool_image("kubectl").name,
        "args": ["scale", pool.kind.lower(), *_workload_names(pool), f"--replicas={replicas}"],
        "securityContext": SECURITY_CONTEXT,
    }


def _rules(pool: PoolWorkloads) -> list[Manifest]:
    """The right to read this pool's workloads and to change their count, and nothing else."""
    resource = f"{pool.kind.lower()}s"
    named = {"apiGroups": ["apps"], "resourceNames": _workload_names(pool)}
    return [
        {**named, "resources": [resource], "verbs": ["get"]},
        {**named, "resources": [f"{resource}/scale"], "verbs": ["get", "patch", "update"]},
    ]


def _cron_job(names: Names, name: str, when: str, account: str, containers: list[Manifest]) -> Manifest:
    pod = {"serviceAccountName": account, "restartPolicy": "OnFailure", "containers": containers}
    spec = {
        "schedule": when,
        "timeZone": TIME_ZONE,
        # A job that is much too late would undo the next hour's.
        "startingDeadlineSeconds": (60 - LEAD_MINUTES) * 60,
        "successfulJobsHistoryLimit": 1,
        "jobTemplate": {"spec": {"template": {"spec": pod}}},
    }
    return names.manifest("batch/v1", "CronJob", name, spec=spec)
