"""Did a job-training programme raise earnings? LaLonde's data, as geometry.

The programme's participants were far poorer than the survey controls, so comparing the two groups
misleads. We measure how far apart they are, then reweight the controls to match the participants,
changing the weights as little as possible in KL. A randomised experiment tells the true answer.
"""

from pathlib import Path

import numpy as np

import infogeo as ig

DATA = Path(__file__).parent / "data"
PICTURE = Path("build/geodesics.png")

experiment = np.genfromtxt(DATA / "lalonde_nsw.csv", delimiter=",", names=True)
survey = np.genfromtxt(DATA / "lalonde_cps.csv", delimiter=",", names=True)
treated, randomised = experiment[experiment["treat"] == 1], experiment[experiment["treat"] == 0]

# Each group's earnings before the programme are a point on the manifold of Gamma laws.
p, q = (ig.fit(ig.Gamma(), group["re75"][group["re75"] > 0]).point for group in (treated, survey))
print("Positive earnings in 1975")
print(f"  participants         {p}")
print(f"  CPS controls         {q}")
print(f"  KL divergence        {ig.kl(p, q):.6f}")
print(f"  Fisher-Rao distance  {ig.distance(p, q):.6f}")

figure = ig.plot.compare_geodesics(
    p, q, labels=("participants", "CPS controls"), xlabel="earnings in 1975, dollars"
)
PICTURE.parent.mkdir(exist_ok=True)
figure.savefig(PICTURE, dpi=110)
print(f"  geodesics drawn in   {PICTURE}")


def covariates(group):
    names = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    unemployed = [group["re74"] == 0, group["re75"] == 0]
    return np.column_stack([group[name] for name in names] + unemployed)


# The e-projection of uniform weights onto those that give the participants' ten means.
balanced = ig.maxent(covariates(survey), covariates(treated).mean(axis=0))
outcome = treated["re78"].mean()
print(f"\n{len(survey):,} CPS controls reweighted by MaxEnt, effective size {balanced.ess:.2f}")
print("Effect of the programme on 1978 earnings, in dollars")
print(f"  naive         {outcome - survey['re78'].mean():9.2f}")
print(f"  MaxEnt        {outcome - balanced.probs @ survey['re78']:9.2f}")
print(f"  experimental  {outcome - randomised['re78'].mean():9.2f}")
