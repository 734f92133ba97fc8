"""Writes made-up customers to sales.csv, and some without their label to new.csv."""

import csv
import math
import random
from datetime import date, timedelta
from pathlib import Path

rng = random.Random(0)
rows = []
for number in range(4000):
    plan, months = rng.choice(["basic", "plus", "business"]), rng.randint(1, 60)
    fee, calls = rng.uniform(15, 120), min(int(rng.expovariate(0.6)), 9)
    risk = -2.5 + 2.5 * (calls > 3) + 2 * (months < 6) + 3 * (plan == "basic" and fee > 80)
    rows.append(
        {
            "customer": f"C{number:05}",
            "plan": plan,
            "joined": date(2026, 1, 1) - timedelta(30 * months + rng.randrange(30)),
            "fee": f"${fee:.2f}" if rng.random() > 0.05 else "",
            "calls": calls,
            "churned": "yes" if rng.random() < 1 / (1 + math.exp(-risk)) else "no",
        }
    )

names = list(rows[0])
for path, columns, part in (("sales.csv", names, rows[20:]), ("new.csv", names[:-1], rows[:20])):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(part)
