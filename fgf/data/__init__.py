"""Face sets and benchmarks: reading, aligning and splitting them."""
