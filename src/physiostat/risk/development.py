"""`risk develop`: validate the whole modelling process on held-out sites, then fit it to all."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from physiostat.errors import require_extra
from physiostat.io.provenance import Provenance
from physiostat.io.tables import Source
from physiostat.risk.assembly import Fitted, baseline_risk
from physiostat.risk.dataset import Dataset, read_dataset
from physiostat.risk.developed import DevelopmentResult
from physiostat.risk.explanation import loss_when_shuffled
from physiostat.risk.folds import Sample, Split, outer_splits
from physiostat.risk.model import RiskModel
from physiostat.risk.nested import fit_splits
from physiostat.risk.plan import Plan, make_plan
from physiostat.risk.privacy.background import Privacy, private_background
from physiostat.risk.screening import GIVEAWAY
from physiostat.risk.study import READY_MADE, Config, Declared, Study, read_config
from physiostat.risk.validation import HeldOut, pool_sites, score_sites, score_subgroups
from physiostat.stats.estimate import Z95
from physiostat.work import tracked

_IMPORTANCE_ROWS = 8_000


def develop(
    source: Source,
    *,
    outcome: str | None = None,
    site: str | None = None,
    features: Sequence[str] | None = None,
    config: Config | None = None,
    event: str | Sequence[str] | None = None,
    patient: str | None = None,
    categorical: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    preset: str = "default",
    algorithms: Sequence[str] | None = None,
    trials: int | None = None,
    folds: int | None = None,
    max_missing: float | None = None,
    sensitivity: float | None = None,
    stack: bool | None = None,
    one_site_at_a_time: bool = False,
    background: str | None = None,
    epsilon: float = Privacy.epsilon,
    delta: float = Privacy.delta,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: str | os.PathLike[str] | None = None,
) -> DevelopmentResult:
    """Develop and validate a model of a binary outcome, from one row a patient or stay.

    config: a study file, or `"propofol"`. The other arguments take precedence over it.
    features: the candidates; by default the study file's, or every other column.
    event: the values of the outcome that count as the event, unless it is yes or no.
    patient: a column whose rows stay together in every split.
    categorical: features whose numbers are codes.
    background: how the model's synthetic rows for SHAP are made, within `epsilon` and `delta`:
        `"marginals"`, or `"ctgan"` as published. Their noise does not come from `seed`.
    resume: a folder that keeps each finished step, and from which a rerun takes them.
    """
    require_extra("risk")
    study, origin = read_config(config or {}, Study, READY_MADE)
    events = [event] if isinstance(event, str | int) else event or ()
    given = {"outcome": outcome, "site": site, "patient": patient, "event": tuple(map(str, events))}
    update: dict[str, object] = {name: value for name, value in given.items() if value}
    if outcome and study.outcome and outcome != study.outcome:
        update = {"title": "", "outcome_label": "", "event": ()} | update
    offered = {name: study.features.get(name, Declared()) for name in features or study.features}
    study = study.model_copy(update=update | {"features": offered})
    plan = make_plan(
        preset,
        algorithms,
        one_site_at_a_time,
        trials=trials,
        folds=folds,
        max_missing=max_missing,
        sensitivity=study.sensitivity if sensitivity is None else sensitivity,
        stack=stack,
        seed=seed,
    )
    privacy = Privacy(background or ("ctgan" if plan.published else "marginals"), epsilon, delta)
    data = read_dataset(source, study, columns, categorical)
    splits = outer_splits(data.sample, data.site_names, plan)
    fitted = fit_splits(
        data.sample,
        splits,
        plan,
        keep_giveaways=data.chosen,
        resume=Path(resume) if resume else None,
        jobs=jobs,
        scheduler=scheduler,
    )
    with threadpool_limits(1):
        return _conclude(data, splits, fitted, plan, privacy, origin + data.provenance)


def _held_out(sample: Sample, splits: Sequence[Split], fitted: Sequence[Fitted]) -> HeldOut:
    risk, threshold, baseline = np.zeros((3, len(sample.y)))
    for split, fit in zip(splits[:-1], fitted, strict=False):
        rows, x = split.held_out, sample.x[split.held_out]
        risk[rows], threshold[rows] = fit.risk(x), fit.pipeline.threshold
        baseline[rows] = baseline_risk(sample.rows(split.training), fit.selection.usable, x)
    return HeldOut(sample.y, risk, risk >= threshold, baseline)


def _importance(
    sample: Sample, splits: Sequence[Split], fitted: Sequence[Fitted], plan: Plan
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's rise in log loss when shuffled, and its standard error.

    On held-out rows; as published, on the final model's own training rows.
    """
    rng, rises = np.random.default_rng(plan.seed), []
    scored = rng.permutation(len(sample.y)) < _IMPORTANCE_ROWS
    pairs = [(split.held_out, fit) for split, fit in zip(splits, fitted, strict=True)][:-1]
    pairs = [(splits[-1].training, fitted[-1])] if plan.published else pairs
    for rows, fit in tracked(pairs, "Permutation importance", len(pairs)):
        part, kept = sample.rows(rows & scored), fit.selection.kept
        rises.append(np.zeros(part.x.shape))
        if len(part.y):
            repeats = int(np.clip(_IMPORTANCE_ROWS // scored.sum(), 1, 5))
            shuffled = loss_when_shuffled(fit.pipeline.risk, part.x[:, kept], part.y, repeats, rng)
            rises[-1][:, kept] = shuffled
    every = np.vstack(rises)
    return every.mean(axis=0), every.std(axis=0) / np.sqrt(len(every))


def _feature_table(
    data: Dataset, splits: Sequence[Split], fitted: Sequence[Fitted], plan: Plan
) -> pl.DataFrame:
    final, positions = fitted[-1].selection, np.arange(len(data.features))
    rise, se = _importance(data.sample, splits, fitted, plan)
    return pl.DataFrame(
        {
            "feature": [feature.name for feature in data.features],
            "label": [feature.label for feature in data.features],
            "kind": ["category" if feature.levels else "number" for feature in data.features],
            "missing_pct": 100 * np.isnan(data.sample.x).mean(axis=0),
            "fault": [fault or None for fault in final.faults],
            "boruta": np.isin(positions, final.boruta),
            "lasso": np.isin(positions, final.lasso),
            "in_model": np.isin(positions, final.kept),
            "outer_folds_kept": sum(np.isin(positions, f.selection.kept) for f in fitted[:-1]),
            "importance": rise,
            "importance_low": rise - Z95 * se,
            "importance_high": rise + Z95 * se,
        },
        schema_overrides={"fault": pl.String},
    )


def _validated_by(data: Dataset, splits: Sequence[Split]) -> str:
    sites, folds = len(data.site_names), len(splits) - 1
    if sites == 1:
        return f"{folds}-fold cross-validation within one site"
    if sites == folds:
        return f"holding out each of {sites} sites in turn"
    return f"holding out {sites} whole sites in {folds} groups"


def _other_units(data: Dataset) -> list[str]:
    """A caution for each number whose middle 80% at some site lies far from another site's."""
    cautions, value = [], pl.col("value")
    for feature, values in zip(data.features, data.sample.x.T, strict=True):
        spans = (
            pl.DataFrame({"site": data.sample.site, "value": values})
            .drop_nans()
            .group_by("site", maintain_order=True)
            .agg(pl.len(), low=value.quantile(0.1), mid=value.median(), high=value.quantile(0.9))
            .filter(pl.col("len") >= 30, pl.col("low") > 0, pl.col("high") > pl.col("low"))
            .sort("mid", maintain_order=True)
        )
        if not feature.levels and spans.height and spans["low"][-1] > 1.5 * spans["high"][0]:
            typical = (
                f"{spans['mid'][k]:.3g} at {data.site_names[spans['site'][k]]}" for k in (0, -1)
            )
            cautions.append(
                f"{feature.name} is typically {' but '.join(typical)}. "
                "If the sites use different units, convert them and run again."
            )
    return cautions


def _cautions(data: Dataset, fitted: Sequence[Fitted]) -> list[str]:
    final, y, cautions = fitted[-1].selection, data.sample.y, []
    if len(data.site_names) == 1:
        cautions.append(
            "There is a single site, so the outer loop is k-fold cross-validation. "
            "That says nothing about other sites."
        )
    faults = zip(data.features, *(fit.selection.faults for fit in fitted), strict=True)
    if names := [feature.name for feature, *own in faults if GIVEAWAY in own]:
        action = (
            "They were named as features, so they are kept; the validation may mean nothing."
            if data.chosen
            else "They were left out wherever this showed; name them in --features to keep them."
        )
        cautions.append(
            f"These give the outcome away, and may have been recorded after it: "
            f"{', '.join(names)}. {action}"
        )
    cautions += _other_units(data)
    if not data.chosen:
        cautions.append(
            "Every other column was offered as a feature. Check that each is known when the "
            "prediction is made, or name them with --features."
        )
    if not len(final.boruta) + len(final.lasso):
        cautions.append("Neither Boruta nor the LASSO found a useful feature, so all were kept.")
    if (rarer := min(y.sum(), len(y) - y.sum())) < 10 * final.columns:
        cautions.append(
            f"There are {rarer / final.columns:.1f} events for each of {final.columns} coded "
            "features, under the usual 10: expect an unstable model."
        )
    return cautions


def _conclude(
    data: Dataset,
    splits: Sequence[Split],
    fitted: Sequence[Fitted],
    plan: Plan,
    privacy: Privacy,
    source: Provenance,
) -> DevelopmentResult:
    sample, final, single = data.sample, fitted[-1], len(data.site_names) == 1
    held = _held_out(sample, splits, fitted)
    fold = np.argmax([split.held_out for split in splits], axis=0)
    site, names = (
        (fold, [s.name for s in splits[:-1]]) if single else (sample.site, data.site_names)
    )
    sites = score_sites(held, site, names)
    outcome = " = ".join(filter(None, [data.study.outcome, " or ".join(data.study.event)]))
    model = RiskModel(
        title=data.study.title or f"Risk of {outcome}",
        outcome=data.study.outcome_label or outcome,
        features=tuple(data.features[j] for j in final.selection.kept),
        pipeline=final.pipeline,
        rows=len(sample.y),
        events=int(sample.y.sum()),
        sites=len(data.site_names),
        validation=pool_sites(held, sites, None if single else site, plan.published),
        validated_by=_validated_by(data, splits),
        background=private_background(data, final.selection.kept, privacy),
        provenance=Provenance(simulated=source.simulated),
    )
    return DevelopmentResult(
        model=model,
        plan=plan,
        data=data,
        fitted={split.name: fit for split, fit in zip(splits, fitted, strict=True)},
        held=held,
        site=site,
        sites=sites,
        subgroups=score_subgroups(held, data.sex, data.age),
        features=_feature_table(data, splits, fitted, plan),
        cautions=tuple(_cautions(data, fitted)),
        provenance=source,
    )
