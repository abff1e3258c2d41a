"""How closely SHAP values from each private background follow those from real rows.

The noise is seeded here, so that the table can be repeated. It never is in `risk develop`.
"""

import numpy as np
from measure import SHARED_DATA, print_table

from physiostat import risk
from physiostat.risk.privacy.background import METHODS, ROWS, Privacy, private_background
from physiostat.risk.privacy.budget import Secret

EXPLAINED, REFERENCE_ROWS, REPEATS = 30, 600, 3
EICU = (
    "age gender admissionweight vent dialysis eyes motor verbal wbc temperature respiratoryrate "
    "sodium heartrate meanbp creatinine bun glucose bilirubin diabetes"
)
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak"
STUDIES = {
    "eicu_demo": {
        "source": SHARED_DATA / "risk/eicu_demo/eicu_demo.csv.gz",
        "outcome": "hospitaldischargestatus",
        "event": "Expired",
        "site": "region",
        "patient": "uniquepid",
        "features": EICU.split(),
    },
    "uci_heart": {
        "source": SHARED_DATA / "risk/uci_heart/uci_heart.csv",
        "outcome": "num",
        "event": ["1", "2", "3", "4"],
        "site": "site",
        "features": HEART.split(),
        "categorical": ["cp", "restecg"],
    },
}


def compare(name, study):
    algorithms = ["logistic", "forest", "lightgbm"]
    developed = risk.develop(**study, algorithms=algorithms, trials=2, folds=3, jobs=1)
    model, data, kept = developed.model, developed.data, developed.final.selection.kept
    x, rng = data.sample.x[:, kept], np.random.default_rng(0)
    rows, risks = rng.choice(x, EXPLAINED, replace=False), model.risk(x)
    evenly = ((np.arange(REFERENCE_ROWS) + 0.5) / REFERENCE_ROWS * len(x)).astype(int)
    reference = risk.shap_values(model, rows, x[np.argsort(risks)[evenly]]).values.ravel()

    def scored(label, backgrounds):
        found = [risk.shap_values(model, rows, background) for background in backgrounds]
        r = [np.corrcoef(one.values.ravel(), reference)[0, 1] for one in found]
        error = np.mean([abs(one.base - risks.mean()) for one in found])
        return [name, label, f"{np.mean(r):.3f}", f"{min(r):.3f}", f"{100 * error:.1f}"]

    patients = len(np.unique(data.sample.patient))
    print(f"{name}: {patients} patients, {len(kept)} features, mean risk {risks.mean():.1%}")
    yield scored(f"{ROWS} real rows", (rng.choice(x, ROWS, replace=False) for _ in range(REPEATS)))
    for method, label in METHODS.items():
        for epsilon in (1, 3, 10):
            privacy = Privacy(method, epsilon)
            made = (
                private_background(data, kept, privacy, Secret(rng.bytes)) for _ in range(REPEATS)
            )
            yield scored(f"{label}, ε = {epsilon}", (background.rows for background in made))


if __name__ == "__main__":
    header = ["data", "background", "mean r", "lowest r", "base value's error (points)"]
    for name, study in STUDIES.items():
        print_table(header, list(compare(name, study)))
