"""A design as Kubernetes manifests, which use only the objects that every cluster has.

`manifests` puts them together. `workloads` has the servers and `routing` what stands before them, both made
of the `containers` that run the commands of `launch`. `network` says who can reach them, `storage` where the
weights come from, and `schedule` how the replicas follow the hour.
"""
