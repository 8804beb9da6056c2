"""From logs to a maintenance list: `python own_data.py HISTORY IN_SERVICE`.

With no arguments, it first writes two such files from a simulated fleet.
"""

import sys

from rul_predictors import RULPredictor, load_fleet, simulate_fleet

history, in_service = sys.argv[1:] or ("simulated-history.csv", "simulated-in-service.csv")
if not sys.argv[1:]:
    simulated = simulate_fleet(50)
    simulated.select(range(40)).to_frame().to_csv(history, index=False)
    running = simulated.select(range(40, 50), simulated.lengths[40:] * range(45, 95, 5) // 100)
    running.to_frame().to_csv(in_service, index=False)

fleet = load_fleet(history)
for column, (role, reason) in fleet.roles.items():
    print(f"{column}: {role} {reason}")

model = RULPredictor(progress=True).fit(fleet, for_units=in_service)
print(f"\nRMSE on held-out units: {model.model.validation['rmse']:.1f} ({fleet.time_unit})\n")
print(model.predict(in_service).sort_values("lower").round(1).to_string(index=False))
