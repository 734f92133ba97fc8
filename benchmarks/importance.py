"""The false-positive rate and the power of parameter importance, under an adaptive search.

    python -m benchmarks.importance [--seeds 20] [--sampler tpe|hpo] [--trials 25 100]

Each problem has 8 parameters, of which it ignores those not listed with it. Trials report a noisy
curve and may be pruned. A detection is the verdict "matters".
"""

import argparse

from benchmarks.tables import format_table
from tests.support.planted import PROBLEMS, estimate_planted_importances


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--sampler", choices=("tpe", "hpo"), default="tpe")
    parser.add_argument("--trials", type=int, nargs="+", default=[25, 100])
    parser.add_argument("--problems", choices=PROBLEMS, nargs="+", default=list(PROBLEMS))
    args = parser.parse_args()
    rows = []
    for problem in args.problems:
        planted = PROBLEMS[problem].names
        runs = [
            estimate_planted_importances(problem, args.trials, seed, args.sampler)
            for seed in range(args.seeds)
        ]
        for count, importances in zip(args.trials, zip(*runs, strict=True), strict=True):
            detected = [importance.list_detected() for importance in importances]
            power = (f"{name} {sum(name in names for names in detected)}" for name in planted)
            false_count = sum(not set(names) <= set(planted) for names in detected)
            rows.append((problem, count, ", ".join(power) or "-", false_count))
    header = ["problem", "trials", f"detected, of {args.seeds}", "studies with a false detection"]
    print(format_table(header, rows))


if __name__ == "__main__":
    main()
