"""The names and the labels of a design's objects."""

import re
from dataclasses import dataclass
from typing import Any

from moosearch.runs.specification import Specification

#: One Kubernetes object, or a part of one.
Manifest = dict[str, Any]

NAME_LABEL, COMPONENT_LABEL = "app.kubernetes.io/name", "app.kubernetes.io/component"
#: The name of a CronJob or a StatefulSet may have 52 characters, which leaves this many for the model.
_MOST_MODEL_CHARACTERS = 22


@dataclass(frozen=True)
class Names:
    #: Of the Service that clients call. All other names start with it.
    service: str

    @classmethod
    def of(cls, spec: Specification) -> "Names":
        """The model and the engine, as a DNS label that starts with a letter."""
        model = _dns_label(spec.model.name)
        if not model[:1].isalpha():
            model = f"model-{model}"
        return cls(f"{model[:_MOST_MODEL_CHARACTERS].rstrip('-')}-{_dns_label(spec.engine.name)}")

    def part(self, name: str) -> str:
        return f"{self.service}-{name}"

    @property
    def secret(self) -> str:
        return self.part("key")

    @property
    def volume_claim(self) -> str:
        return self.part("weights")

    @property
    def peers_service(self) -> str:
        """The headless Service that gives each pod of a StatefulSet a name in DNS."""
        return self.part("peers")

    @property
    def client_label(self) -> str:
        """The label of the pods that may send requests."""
        return self.part("client")

    def labels(self, component: str | None = None) -> dict[str, str]:
        """Those of all the design's pods, or of one kind of them."""
        labels = {NAME_LABEL: self.service}
        return labels | {COMPONENT_LABEL: component} if component else labels

    def manifest(self, api_version: str, kind: str, name: str, **fields: object) -> Manifest:
        metadata = {"name": name, "labels": self.labels()}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def account(self, name: str, rules: list[Manifest]) -> list[Manifest]:
        """A ServiceAccount that may do what ``rules`` allow, in its own namespace alone."""
        group = "rbac.authorization.k8s.io"
        role = {"apiGroup": group, "kind": "Role", "name": name}
        subjects = [{"kind": "ServiceAccount", "name": name}]
        return [
            self.manifest("v1", "ServiceAccount", name),
            self.manifest(f"{group}/v1", "Role", name, rules=rules),
            self.manifest(f"{group}/v1", "RoleBinding", name, roleRef=role, subjects=subjects),
        ]


def _dns_label(text: str) -> str:
    """
    >>> _dns_label("Llama 3.1 (8B)")
    'llama-3-1-8b'
    """
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")
