"""The product, measured beside its floor and its peers. Run `python -m benchmarks --help`."""
