"""What the simulator expects of llama-bench on this machine."""

from moosearch.deploy.verify.measuring import OUTPUT_TOKENS, PROMPT_TOKENS
from moosearch.design.deployment import Deployment, Workload
from moosearch.hardware.catalogue import find_by_driver_name
from moosearch.hardware.device import Device
from moosearch.hardware.discovery import host_cpu
from moosearch.runs.specification import Specification
from moosearch.simulators.serving.fitted import Calibration
from moosearch.simulators.serving.simulator import ServingSimulator


def bench_device(gpus: str) -> Device | None:
    """What llama-bench ran on, if that is the CPU or one GPU from the catalogue."""
    if not gpus:
        return host_cpu()
    return None if "," in gpus else find_by_driver_name(gpus)


def predicted_speeds(spec: Specification, device: Device) -> dict[str, float]:
    """``prefill`` and ``decode`` tokens a second, with the design's calibration."""
    engine, calibration = spec.engine, spec.calibration or Calibration.load()
    simulator = ServingSimulator(spec.model, engine, list(engine.formats), engine.pruning, calibration)
    uses, deployment = simulator.work.uses(spec.plan), Deployment(device, split=engine.splits[0])
    # llama-bench decodes from an empty context.
    prefill = simulator.costs(deployment, Workload(PROMPT_TOKENS, 1)).parts["ttft_ms"]
    decode = simulator.costs(deployment, Workload(1, OUTPUT_TOKENS)).parts["tpot_ms"]
    return {"prefill": 1000 * PROMPT_TOKENS / prefill.total(uses), "decode": 1000 / decode.total(uses)}
