"""Who can reach a design's pods.

Nothing is offered outside the cluster. The ports between the servers have no key, and vLLM's key leaves some
of its paths open. So the pods admit only each other, and requests only from pods with a client's label.
"""

from moosearch.deploy.kubernetes.containers import PORT_NAME
from moosearch.deploy.kubernetes.naming import Manifest, Names

SERVICE_PORT = 8000


def network_policies(names: Names, front: str) -> list[Manifest]:
    """``front`` is the kind of pod that takes the clients' requests."""
    from_each_other = {"from": [{"podSelector": {"matchLabels": names.labels()}}]}
    from_clients = {
        "from": [{"podSelector": {"matchLabels": {names.client_label: "true"}}}],
        "ports": [{"protocol": "TCP", "port": PORT_NAME}],
    }
    return [
        _policy(names, "internal", names.labels(), from_each_other),
        _policy(names, "clients", names.labels(front), from_clients),
    ]


def service(names: Names, front: str) -> Manifest:
    ports = [{"name": PORT_NAME, "port": SERVICE_PORT, "targetPort": PORT_NAME}]
    spec = {"type": "ClusterIP", "selector": names.labels(front), "ports": ports}
    return names.manifest("v1", "Service", names.service, spec=spec)


def peers_service(names: Names) -> Manifest:
    """A replica's pods must find each other before any of them is ready."""
    spec = {"clusterIP": "None", "selector": names.labels(), "publishNotReadyAddresses": True}
    return names.manifest("v1", "Service", names.peers_service, spec=spec)


def _policy(names: Names, name: str, labels: dict[str, str], rule: Manifest) -> Manifest:
    spec = {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"], "ingress": [rule]}
    return names.manifest("networking.k8s.io/v1", "NetworkPolicy", names.part(name), spec=spec)
