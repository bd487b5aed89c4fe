"""Speed and memory beside other runtimes: `python -m benchmarks`. docs/performance.md has the method."""
