"""A training step on an idle machine and beside one busy process, by how OpenMP's threads wait.

    python benchmarks/busy_machine.py [--spins 0 10000]

Needs two cores or more, and nothing else running. Takes about half a minute, and 15 s for each of `--spins`.
"""

import argparse
import os
import subprocess
import sys
import time

SECONDS = 2.0
SHAPES = {"BERT-tiny": (128, 2, 512), "MiniLM": (384, 6, 512)}  # width, layers, tokens in a step


def measure_step_seconds(width: int, layers: int, tokens: int) -> list[float]:
    """Return the seconds per step on an idle machine, and beside a CPU-bound process."""
    import torch

    layer = torch.nn.TransformerEncoderLayer(width, 2, 4 * width, batch_first=True)
    model, batch = torch.nn.TransformerEncoder(layer, layers), torch.randn(tokens // 32, 32, width)
    optimizer = torch.optim.AdamW(model.parameters())

    def time_steps(seconds: float) -> float:
        started, steps = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            steps += 1
        return (time.perf_counter() - started) / steps

    time_steps(0.2)
    idle = time_steps(SECONDS)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            return [idle, time_steps(SECONDS)]
        finally:
            busy_process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spins", nargs="*", default=[], help="values of GOMP_SPINCOUNT to try as well")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        if options.measure == "vocabkit":
            import vocabkit  # noqa: F401  it sets how threads wait
        for name, shape in SHAPES.items():
            idle, busy = measure_step_seconds(*shape)
            print(f"{options.measure:<14}{name:<11}{idle * 1e3:>8.0f}{busy * 1e3:>9.0f}{busy / idle:>7.1f}")
        return
    print("waiting       model      idle, ms  busy, ms  ratio", flush=True)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "KMP_"))
    }
    cases = {"torch": {}, "vocabkit": {}} | {f"spin {n}": {"GOMP_SPINCOUNT": n} for n in options.spins}
    for name, variables in cases.items():
        subprocess.run([sys.executable, __file__, "--measure", name], env=environment | variables, check=True)


if __name__ == "__main__":
    main()
