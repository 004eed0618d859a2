"""Information geometry: statistical models as manifolds under the Fisher metric."""

import importlib
from types import ModuleType

from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import Model
from infogeo.core.point import Point, stack
from infogeo.core.supports import integers
from infogeo.core.tangent import Tangent
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.families.affine import Subfamily
from infogeo.families.bernoulli import Bernoulli
from infogeo.families.beta import Beta
from infogeo.families.binomial import Binomial
from infogeo.families.categorical import Categorical
from infogeo.families.centered_normal import CenteredNormal
from infogeo.families.complex_centered_normal import ComplexCenteredNormal
from infogeo.families.dirichlet import Dirichlet
from infogeo.families.exponential import Exponential
from infogeo.families.gamma import Gamma
from infogeo.families.geometric import Geometric
from infogeo.families.homemade import ExponentialFamily
from infogeo.families.inverse_gamma import InverseGamma
from infogeo.families.inverse_gaussian import InverseGaussian
from infogeo.families.log_normal import LogNormal
from infogeo.families.multinomial import Multinomial
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.negative_binomial import NegativeBinomial
from infogeo.families.normal import Normal
from infogeo.families.poisson import Poisson
from infogeo.families.product import Product
from infogeo.families.scipy_twins import from_scipy
from infogeo.families.segments import exponential_segment, mixture_segment
from infogeo.families.von_mises import VonMises
from infogeo.families.wishart import Wishart
from infogeo.geometry.balls import Ball, geodesic_ball
from infogeo.geometry.bounds import Bound
from infogeo.geometry.cells import Cell
from infogeo.geometry.centroids import centroid
from infogeo.geometry.clustering import Clustering, kmeans
from infogeo.geometry.connections import exp_map, log_map, transport
from infogeo.geometry.cramer_rao import cramer_rao, resolution_cell
from infogeo.geometry.curvature import (
    amari_chentsov,
    christoffel,
    riemann,
    scalar_curvature,
    sectional_curvature,
)
from infogeo.geometry.divergences import (
    alpha_divergence,
    bhattacharyya,
    chernoff,
    cross_entropy,
    hellinger,
    jensen_shannon,
    kl,
    renyi,
    symmetric_kl,
)
from infogeo.geometry.geodesics import Geodesic, distance, geodesic
from infogeo.geometry.metric import fisher, fisher_error, inner, natural_gradient, norm
from infogeo.geometry.pairwise import pairwise
from infogeo.models.checks import ModelCheck, check_model
from infogeo.models.curved import CurvedFamily, reparametrize
from infogeo.models.density import DensityModel
from infogeo.models.fixed import fix
from infogeo.models.gaussian import GaussianModel
from infogeo.models.location_scale import Location, LocationScale, Scale
from infogeo.models.scipy_model import ScipyModel
from infogeo.models.symmetric_noises import Cauchy, Laplace, Logistic, Student
from infogeo.numerics.threads import limit_threads
from infogeo.projection.chi_square import ChiSquareTest
from infogeo.projection.estimate import Estimate
from infogeo.projection.fit import fit
from infogeo.projection.fit_moments import fit_moments, moment_bound
from infogeo.projection.foliation import from_mixed, mixed_coords
from infogeo.projection.jeffreys import JeffreysPrior, jeffreys_prior
from infogeo.projection.likelihood_ratio import likelihood_ratio_test
from infogeo.projection.maxent import maxent
from infogeo.projection.mixture_family import MixtureFamily
from infogeo.projection.moment_estimate import MomentEstimate
from infogeo.projection.posterior import Posterior
from infogeo.projection.project import Projection, project
from infogeo.projection.rake import rake
from infogeo.projection.simulation import Simulation, simulate
from infogeo.projection.solution import MaxEntSolution
from infogeo.projection.solve_equations import solve_equations
from infogeo.projection.sufficient import SufficientStatistics, sufficient_statistics

__version__ = "0.1.0"

__all__ = [
    "Ball",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Bound",
    "Categorical",
    "Cauchy",
    "Cell",
    "CenteredNormal",
    "ChiSquareTest",
    "Clustering",
    "ComplexCenteredNormal",
    "ConvergenceError",
    "CurvedFamily",
    "DensityModel",
    "Dirichlet",
    "Estimate",
    "Exponential",
    "ExponentialFamily",
    "ExponentialModel",
    "Gamma",
    "GaussianModel",
    "Geodesic",
    "Geometric",
    "InfeasibleError",
    "InverseGamma",
    "InverseGaussian",
    "JeffreysPrior",
    "Laplace",
    "Location",
    "LocationScale",
    "LogNormal",
    "Logistic",
    "MaxEntSolution",
    "MixtureFamily",
    "Model",
    "ModelCheck",
    "MomentEstimate",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Point",
    "Poisson",
    "Posterior",
    "Product",
    "Projection",
    "Scale",
    "ScipyModel",
    "Simulation",
    "Student",
    "Subfamily",
    "SufficientStatistics",
    "Tangent",
    "VonMises",
    "Wishart",
    "alpha_divergence",
    "amari_chentsov",
    "bhattacharyya",
    "centroid",
    "check_model",
    "chernoff",
    "christoffel",
    "cramer_rao",
    "cross_entropy",
    "distance",
    "exp_map",
    "exponential_segment",
    "fisher",
    "fisher_error",
    "fit",
    "fit_moments",
    "fix",
    "from_mixed",
    "from_scipy",
    "geodesic",
    "geodesic_ball",
    "hellinger",
    "inner",
    "integers",
    "jeffreys_prior",
    "jensen_shannon",
    "kl",
    "kmeans",
    "likelihood_ratio_test",
    "limit_threads",
    "log_map",
    "maxent",
    "mixed_coords",
    "mixture_segment",
    "moment_bound",
    "natural_gradient",
    "norm",
    "pairwise",
    "project",
    "rake",
    "renyi",
    "reparametrize",
    "resolution_cell",
    "riemann",
    "scalar_curvature",
    "sectional_curvature",
    "simulate",
    "solve_equations",
    "stack",
    "sufficient_statistics",
    "symmetric_kl",
    "transport",
]


def __getattr__(name: str) -> ModuleType:
    # Matplotlib takes longer to import than everything else does.
    if name in ("plot", "interop"):
        return importlib.import_module(f"infogeo.{name}")
    raise AttributeError(f"module 'infogeo' has no attribute {name!r}")
