"""Score models on benchmarks, compare them, and build the result tables and the verdict.

`evaluator.run_evaluation` turns `ModelInput`s and `ComparisonSpec`s into an `Evaluation`. Each of these types refers
only to those above it:

- `BenchmarkScores`: every model's scorer on one benchmark.
- `BenchmarkComparison`: one `ComparisonSpec` measured on one benchmark.
- `Verdict`: one `ComparisonSpec` on every benchmark. `BenchmarkResults`: every comparison on one benchmark.
- `Evaluation`: all verdicts and results.
"""
