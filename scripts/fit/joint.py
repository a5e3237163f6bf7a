"""The most probable costs of all clusters together, by Levenberg-Marquardt.

A cluster's steps are the logarithms of its values over their priors. Clusters inform each other
through the factors that they share (priors.py). Errors and a cluster's own factors have heavy
tails, so that one odd sweep or network moves little.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
from measured import LONG_BYTES, Cluster, Json, Vector
from priors import FIELDS, MESHED, NETWORK, NIC, NVIDIA, PROXY, SHARE, Field

N = len(FIELDS)
# Errors well above this share of a time count as outliers.
TOLERANCE = 0.06
# Neighbouring sizes err together, so a point is worth less than an independent one.
WORTH = 0.4
# Long messages are a third of a sweep, and most of a job's time.
LONG_WEIGHT = 2
DEGREES_OF_FREEDOM = 3
# RCCL has departed from NCCL, by this share of the doubt about NCCL itself.
RCCL_SHARE = 0.3
INHERITED = 0.5
PROBE = 0.01
MAX_STEP = 0.7


def value_of(field: Field, kind: str, step: float, digits: int) -> str | float:
    prior = field.prior(kind)
    value = prior * float(np.exp(step))
    if field.unit == SHARE:
        return float(f"{value / (value + 1 - prior):.{digits}g}")
    return f"{value:.{digits}g} {field.unit}"


def costs_of(kind: str, steps: Vector, digits: int = 10) -> Json:
    return {
        field.path: value_of(field, kind, step, digits)
        for field, step in zip(FIELDS, steps, strict=True)
        if kind in field.kinds
    }


def factor_covariance(level: str) -> Vector:
    together = np.array([getattr(field.group.together, level) for field in FIELDS])
    alone = np.array([getattr(field.group.alone, level) for field in FIELDS])
    alike = np.array([[a.group is b.group for a in FIELDS] for b in FIELDS])
    return np.asarray(np.diag(alone**2) + alike * np.outer(together, together))


LIBRARY, KIND, OWN = (factor_covariance(level) for level in ("library", "kind", "cluster"))
# A network can be odd although its nodes are not, so the two sides are judged apart.
OF_NETWORK = np.array([field.group in (NETWORK, PROXY, NIC) for field in FIELDS])
SIDES = np.array([~OF_NETWORK, OF_NETWORK])


def kind_covariance(kind: str) -> Vector:
    return np.asarray(KIND + LIBRARY * RCCL_SHARE * (kind == "cdna"))


def kinship(one: str, other: str) -> float:
    """The correlation of two kinds' factors. A generation takes after the one before it."""
    if one in NVIDIA and other in NVIDIA:
        return float(INHERITED ** abs(NVIDIA.index(one) - NVIDIA.index(other)))
    return one == other


@dataclass
class Member:
    """A cluster's part in the fit."""

    cluster: Cluster
    steps: Vector
    corrections: Vector  # the simulator's times over the estimates, when they were last compared
    oddities: tuple[float, ...] = (1, 1)  # multiply the variances of its own factors, by side

    def own(self) -> Vector:
        """A mesh of GPUs that are now sold on a switch may differ as much as another kind."""
        is_mesh = self.cluster.sheet["intra"]["kind"] == "mesh"
        usual = OWN + KIND * (is_mesh and self.cluster.kind not in MESHED)
        return np.asarray(usual * (self.oddities @ SIDES))

    def costs(self, steps: Vector) -> Json:
        return self.cluster.as_found(costs_of(self.cluster.kind, steps))

    def errors(self, steps: Vector) -> Vector:
        estimates = self.cluster.estimate(self.costs(steps))
        return np.log(estimates * self.corrections / self.cluster.column("time_us"))

    def slopes(self, errors: Vector) -> Vector:
        probed = (self.errors(self.steps + PROBE * unit) for unit in np.eye(N))
        return np.array([(each - errors) / PROBE for each in probed]).T

    def weights(self) -> Vector:
        is_long = self.cluster.column("bytes") >= LONG_BYTES
        return np.asarray(WORTH * np.where(is_long, LONG_WEIGHT, 1) * self.cluster.is_fitted())

    def correct(self) -> None:
        costs = self.costs(self.steps)
        simulated = [float(row["time_us"]) for row in self.cluster.simulate(costs)]
        self.corrections = np.array(simulated) / self.cluster.estimate(costs)


class Fit:
    def __init__(self, members: list[Member]) -> None:
        self.members = members
        self.informations: list[Vector] = []  # what each member's measurements say of its steps

    def without(self, cluster: Cluster) -> "Fit":
        return Fit([replace(member) for member in self.members if member.cluster is not cluster])

    def shared_with(self, kind: str) -> Vector:
        """The covariance of the steps of a new cluster of this kind with all members' steps."""
        own = kind_covariance(kind)
        return np.hstack([LIBRARY + own * kinship(m.cluster.kind, kind) for m in self.members])

    def covariance(self) -> Vector:
        shared = np.vstack([self.shared_with(member.cluster.kind) for member in self.members])
        own = scipy.linalg.block_diag(*(m.own() for m in self.members))
        return np.asarray(shared + own)

    def steps(self) -> Vector:
        return np.concatenate([member.steps for member in self.members])

    def predict(self, kind: str) -> Vector:
        """The most probable steps of a new cluster."""
        return np.asarray(self.shared_with(kind) @ np.linalg.solve(self.covariance(), self.steps()))

    def doubts(self, kind: str) -> Vector:
        """For each field of a kind, the share of its prior's spread that the measurements leave."""
        information = scipy.linalg.block_diag(*self.informations)
        seen = np.linalg.solve(
            np.eye(len(information)) + information @ self.covariance(), information
        )
        shared = self.shared_with(kind)
        prior = np.diag(LIBRARY + kind_covariance(kind))
        return np.asarray(np.sqrt(1 - np.diag(shared @ seen @ shared.T) / prior))

    def reweigh(self) -> None:
        """Student's t: widens the own factors of a cluster whose measurements put them far out."""
        pulls = np.linalg.solve(self.covariance(), self.steps()).reshape(-1, N)
        for member, pull, information in zip(self.members, pulls, self.informations, strict=True):
            seen = information @ member.own()
            determined = SIDES @ np.diag(np.linalg.solve(np.eye(N) + seen, seen))
            distances = SIDES @ (pull * (member.own() @ pull)) * member.oddities
            oddities = (DEGREES_OF_FREEDOM + distances) / (DEGREES_OF_FREEDOM + determined)
            member.oddities = tuple(oddities.clip(min=1))

    def improve(self, tolerance: float = TOLERANCE) -> float:
        """Takes the least damped step that lowers the cost, and returns by how much."""
        precision = np.linalg.inv(self.covariance())

        def cost_of(steps: Vector, errors: list[Vector]) -> float:
            pairs = zip(self.members, errors, strict=True)
            misfit = sum(m.weights() @ np.log1p((each / tolerance) ** 2) for m, each in pairs)
            return float(misfit + steps @ precision @ steps / 2)

        errors = [member.errors(member.steps) for member in self.members]
        blocks, gradients = [], []
        for member, error in zip(self.members, errors, strict=True):
            slopes = member.slopes(error)
            weighted = slopes.T * (2 * member.weights() / (tolerance**2 + error**2))
            blocks.append(weighted @ slopes)
            gradients.append(weighted @ error)

        self.informations = blocks
        steps = self.steps()
        normal = precision + scipy.linalg.block_diag(*blocks)
        gradient = precision @ steps + np.concatenate(gradients)
        for damping in 0.1 * 4.0 ** np.arange(8):
            change = np.linalg.solve(normal + damping * np.eye(len(steps)), gradient)
            tried = (steps - change.clip(-MAX_STEP, MAX_STEP)).reshape(-1, N)
            after = [m.errors(each) for m, each in zip(self.members, tried, strict=True)]
            gain = cost_of(steps, errors) - cost_of(tried.ravel(), after)
            if gain > 0:
                for member, each in zip(self.members, tried, strict=True):
                    member.steps = each
                self.reweigh()
                return gain
        return 0

    def descend(self, rounds: int, tolerance: float = TOLERANCE) -> None:
        for _ in range(rounds):
            if self.improve(tolerance) < 0.3:
                break
