"""A command as a container, and a container as a pod.

No shell runs in between. Kubernetes itself expands ``$(NAME)`` in arguments and variables, so a dollar sign
in a user's text is doubled, which is its escape.
"""

from dataclasses import dataclass, field

from moosearch.deploy.kubernetes.images import Image
from moosearch.deploy.kubernetes.naming import Manifest, Names
from moosearch.deploy.launch.command import VARIABLE_IN_TEXT, Command, Variable, as_template, variables_in
from moosearch.deploy.launch.listening import API_KEY, NODE_ADDRESS
from moosearch.deploy.launch.router import STARTUP_SECONDS

#: A pod has a network of its own, to which its NetworkPolicy admits others.
EVERY_ADDRESS = "0.0.0.0"
#: The name of the port on which a container takes requests.
PORT_NAME = "http"
#: The entries of the Secret.
KEY_ENTRY, HUB_TOKEN_ENTRY = "api-key", "hf-token"
#: No program here needs more rights than it starts with.
SECURITY_CONTEXT = {"allowPrivilegeEscalation": False}

_FILES_FOLDER = "/etc/moosearch"
_PROBE_SECONDS = 10
#: SGLang's check of its health generates a token, for which it waits up to 20 seconds.
_PROBE_TIMEOUT_SECONDS = 30
#: A server that has failed this many checks in a row is restarted. A busy one may miss a few.
_FAILURES_BEFORE_A_RESTART = 6
#: Time for a stopped server to finish its replies.
_GRACE_SECONDS = 120


@dataclass
class Pod:
    """A pod with one container, while it is put together."""

    names: Names
    component: str
    container: Manifest
    volumes: list[Manifest] = field(default_factory=list)
    annotations: dict[str, str] = field(default_factory=dict)
    #: Further fields of its spec.
    fields: Manifest = field(default_factory=dict)

    @classmethod
    def running(
        cls, names: Names, component: str, image: Image, command: Command, variables: dict[str, Manifest]
    ) -> "Pod":
        """``variables`` has the source of each variable that it may need, beside the key and its address."""
        sources = {
            API_KEY: from_secret(names, KEY_ENTRY),
            NODE_ADDRESS: from_pod("status.podIP"),
            **variables,
        }
        words = [f"{_FILES_FOLDER}/{word}" if word in command.files else word for word in command.words]
        container: Manifest = {"name": "main", "image": image.name}
        if image.program:
            container["command"], words = [image.program], words[1:]
        container["args"] = [_text(word) for word in words]
        container["env"] = _environment(command, sources, list(variables))
        container["securityContext"] = SECURITY_CONTEXT
        # The links would be variables named after each Service, such as VLLM_PORT, which the engines read.
        fields = {
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
        }
        return cls(names, component, container, fields=fields)

    def mount(self, name: str, folder: str, source: Manifest, *, read_only: bool = False) -> None:
        self.volumes.append({"name": name, **source})
        mount = {"name": name, "mountPath": folder, "readOnly": read_only}
        self.container.setdefault("volumeMounts", []).append(mount)

    def mount_files(self, config_map: str) -> None:
        """Give the command the files that it reads."""
        self.mount("files", _FILES_FOLDER, {"configMap": {"name": config_map}}, read_only=True)

    def listen(self, port: int, *, alive: str = "/health", ready: str = "/health") -> None:
        """Name its port, and probe it there. Neither path asks for the key."""
        self.container |= {
            "ports": [{"name": PORT_NAME, "containerPort": port}],
            "startupProbe": _probe(alive, failures=STARTUP_SECONDS // _PROBE_SECONDS),
            "readinessProbe": _probe(ready, failures=3),
            "livenessProbe": _probe(alive, failures=_FAILURES_BEFORE_A_RESTART),
        }

    def template(self) -> Manifest:
        metadata: Manifest = {"labels": self.names.labels(self.component)}
        if self.annotations:
            metadata["annotations"] = self.annotations
        spec = {**self.fields, "containers": [self.container]}
        if self.volumes:
            spec["volumes"] = self.volumes
        return {"metadata": metadata, "spec": spec}

    def workload(self, kind: str, replicas: int, **fields: object) -> Manifest:
        """A Deployment or a StatefulSet of these pods."""
        selector = {"matchLabels": self.names.labels(self.component)}
        spec = {"replicas": replicas, "selector": selector, **fields, "template": self.template()}
        return self.names.manifest("apps/v1", kind, self.names.part(self.component), spec=spec)


def from_secret(names: Names, entry: str, *, optional: bool = False) -> Manifest:
    return {"valueFrom": {"secretKeyRef": {"name": names.secret, "key": entry, "optional": optional}}}


def from_pod(path: str) -> Manifest:
    return {"valueFrom": {"fieldRef": {"fieldPath": path}}}


def _text(word: str) -> str:
    """A word of a command, in which Kubernetes expands only our own variables.

    >>> _text("costs $(HOME)"), _text(Variable("HEAD_ADDRESS").followed_by(":80"))
    ('costs $$(HOME)', '$(HEAD_ADDRESS):80')
    """
    template = as_template(word)
    if template is None:
        return word.replace("$", "$$")
    return VARIABLE_IN_TEXT.sub(r"$(\1)", template)


def _environment(command: Command, sources: dict[str, Manifest], always: list[str]) -> list[Manifest]:
    """A variable comes before those that name it."""
    names = dict.fromkeys([*always, *variables_in(command.words)])
    entries = [{"name": name, **sources[name]} for name in names]
    for name, value in command.environment.items():
        source = sources[value] if isinstance(value, Variable) else {"value": _text(value)}
        entries.append({"name": name, **source})
    return entries


def _probe(path: str, failures: int) -> Manifest:
    return {
        "httpGet": {"path": path, "port": PORT_NAME},
        "periodSeconds": _PROBE_SECONDS,
        "timeoutSeconds": _PROBE_TIMEOUT_SECONDS,
        "failureThreshold": failures,
    }
