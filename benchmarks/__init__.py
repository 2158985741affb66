"""fastcross beside its fastest peers. See docs/benchmarks.md."""
