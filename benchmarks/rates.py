"""The tests of statistical rules, on enough seeds to measure how often each rule holds."""

import subprocess
import sys
from pathlib import Path

from benchmarks.harness import benchmark, optional


@benchmark("rule-rates")
def rule_rates():
    """Every test marked `rate`, on 100 seeds. Goal: none significantly below its stated rate."""
    optional("pytest")
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", "-m", "rate", "--draws=100"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=False)
