"""Speed and accuracy beside the peers. Run ``python -m benchmarks --list`` to see what there is."""
