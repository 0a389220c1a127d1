"""Our speed beside the peers: `python -m benchmarks`. The other scripts each measure one claim."""
