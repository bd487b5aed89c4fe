"""The sections of the benchmark. Each module has `measure(settings) -> Section`."""
