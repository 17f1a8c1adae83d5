"""Fréchet regression on real responses of every kind.

Each function gives the predictors, the responses, the groups or None, and a local model.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

from benchmarks.harness import benchmark, row, shared_file
from lowfold import GlobalFrechetRegression, LocalFrechetRegression, spaces


def mortality():
    data = np.load(shared_file("data/mortality_un_2015.npz"))
    space = spaces.Wasserstein(bounds=(0, 105))
    ages = space.from_histograms(data["deaths"], data["age_edges"])
    X = pd.DataFrame(data["X"], columns=data["predictors"])
    return X, ages, None, LocalFrechetRegression(space)


def bicycles():
    hours = pd.read_csv(shared_file("data/bike_hourly.csv.gz"))
    days = hours.groupby("date")[["temperature", "humidity", "working_day"]].mean()
    days["year"] = days.index.str[:4].astype("category")
    space = spaces.Wasserstein(bounds=(0, None))
    X, counts = space.from_table(hours, unit="date", value="count", predictors=days)
    return X, counts, None, LocalFrechetRegression(space, smooth=["temperature", "humidity"])


def taxis():
    data = np.load(shared_file("data/taxi_networks.npz"))
    dates = pd.DatetimeIndex(data["date"])
    X = pd.DataFrame({"day": (dates - dates[0]).days, "weekday": dates.day_name()})
    return X, data["laplacians"], None, LocalFrechetRegression(spaces.GraphLaplacian())


def wind():
    data = np.load(shared_file("data/irish_wind.npz"))
    model = LocalFrechetRegression(spaces.LogEuclidean(), period={"month": 12})
    return pd.DataFrame({"month": data["month"]}), data["covariances"], data["year"], model


def polar_wander():
    poles = pd.read_csv(shared_file("data/polar_wander.csv"))
    directions = spaces.Sphere.from_lat_lon(poles["latitude"], poles["longitude"])
    return poles[["time"]], directions, None, LocalFrechetRegression(spaces.Sphere())


def rat_skulls():
    data = np.load(shared_file("data/rat_skulls.npz"))
    X = pd.DataFrame({"log_age": np.log(data["age_days"])})
    return X, data["landmarks"], data["rat"], LocalFrechetRegression(spaces.KendallShape())


def held_out_r2(model, X, y, groups):
    splitter = KFold(10, shuffle=True, random_state=0) if groups is None else GroupKFold(9)
    takes_groups = groups is not None and isinstance(model, LocalFrechetRegression)
    params = {"groups": groups} if takes_groups else None
    folds = list(splitter.split(X, groups=groups))
    predicted = cross_val_predict(model, X, y, cv=folds, params=params)
    return 1 - np.mean(model.space.distance(y, predicted) ** 2) / model.space.variance(y)


@benchmark("frechet-real-data")
def real_data():
    """Fréchet R² of held-out predictions: ten folds of rows, or nine of groups."""
    row("data", "space", "global", "local")
    for load in (mortality, bicycles, taxis, wind, polar_wander, rat_skulls):
        X, y, groups, local = load()
        scores = [
            held_out_r2(m, X, y, groups) for m in (GlobalFrechetRegression(local.space), local)
        ]
        row(load.__name__, type(local.space).__name__, *scores)
