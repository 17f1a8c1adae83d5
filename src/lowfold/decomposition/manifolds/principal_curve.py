"""Principal curves."""

from typing import Any, Self

from lowfold.decomposition.manifolds.base import PrincipalManifold
from lowfold.decomposition.manifolds.mesh import Mesh
from lowfold.decomposition.manifolds.roots import checked_root
from lowfold.state import saved
from lowfold.validation import all_or_nothing, check_choice, check_features, paired_in_memory


@saved("PrincipalCurve", fitted="fallback_ length_", added={"fallback_": None})
class PrincipalCurve(PrincipalManifold):
    """A smooth curve through the middle of the rows (Hastie and Stuetzle, 1989).

    A row is modelled as f(u) plus Gaussian noise, with u drawn from a smooth density on [0, 1]
    (Tibshirani, 1992). Along each principal axis the cubic spline f minimises

        meanᵢ E[(xᵢ − f(u))² | xᵢ] + h⁴ ∫ f″(u)² du,

    in turn with updates of the density and the noise. Averaging over u, where Hastie and Stuetzle
    project, removes their outward bias on bends. Fits start from the first principal component,
    neighbour graphs and a short route, and the one with most evidence is kept. Time is linear in
    the rows. Distances are Euclidean, so standardise columns that have different units.

    Parameters
    ----------
    smoothness : float or "auto", default="auto"
        The bandwidth h, as a share of the curve: 0.01 follows detail, and 1 is nearly straight.
        "auto" chooses one for each principal axis by the evidence, and gives the first principal
        component if no open curve explains the rows better than a Gaussian cloud does, or if the
        best one winds between neighbouring rows, as where they branch or fill a region.
    closed : bool, default=False
        Whether the ends are joined.
    root : array of shape (n_features,), optional
        Arc length is zero at the end that is nearer along the curve to this point, or on a closed
        curve at the place nearest to it. Without it, the column that differs most between the ends
        rises, and a closed curve starts where the first principal component is greatest.
    tol : float, default=3e-4
        Stop when a step changes the log evidence by less than this for each row.
    max_iter : int, default=300
        The most steps at each stage of refinement.

    Attributes
    ----------
    length_ : float
        `transform` gives arc lengths from 0 to this. An open curve ends where its outermost
        training rows project.
    fallback_ : {None, "cloud", "tour"}
        Why "auto" gave the first principal component, if it did: no curve beats a Gaussian cloud,
        or the best one winds between neighbouring rows. The second gives a `StraightLineWarning`.
    smoothness_ : ndarray
        The bandwidth along each principal axis, of at most 32; infinite for a straight line.
    n_components_ : int
        Always 1.
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> curve = PrincipalCurve().fit([[x, 0] for x in range(11)])
    >>> curve.transform([[4, 1], [7, -1]])
    array([[4.],
           [7.]])
    >>> curve.inverse_transform([[2.5]])
    array([[2.5, 0. ]])
    """

    def __init__(
        self,
        smoothness: float | str = "auto",
        *,
        closed: bool = False,
        root: Any = None,
        tol: float = 3e-4,
        max_iter: int = 300,
    ) -> None:
        self.smoothness = smoothness
        self.closed = closed
        self.root = root
        self.tol = tol
        self.max_iter = max_iter

    @all_or_nothing
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the curve.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
        y : ignored
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 is the same as having the row twice. Only the ratios matter.
        groups : array of shape (n_samples,), optional
            Labels of independent units, or blocks of time. "auto" then counts the rows of a group
            as less evidence, as far as they err alike.
        """
        X, sample_weight = paired_in_memory(X, sample_weight)
        X = check_features(self, X, reset=True)
        check_choice("closed", self.closed, [False, True])
        root = checked_root(self)
        fit = self._fit_mesh(X, sample_weight, groups, 1, bool(self.closed))
        mesh = _anticlockwise(fit.mesh) if self.closed else self._oriented(fit.mesh)
        self.length_ = float(mesh.extent[0])
        if root is not None:
            place = mesh.locate(self._coordinates(root)).item()
            if self.closed:
                mesh = mesh.starting_at(place)
            elif place > self.length_ / 2:
                mesh = mesh.flipped(0)
        self._mesh, self.fallback_ = mesh, fit.fallback
        self._warn_of_tour(
            fit.fallback,
            "Try PrincipalTree if they branch, or PrincipalSurface if they fill a region",
        )
        return self


def _anticlockwise(ring: Mesh) -> Mesh:
    """The ring that starts furthest along the first principal axis, and turns toward the second."""
    x, y = ring.vertices[:, :2].T
    ring = ring.starting_at(ring.ticks[0][x.argmax()])
    return ring if x[:-1] @ y[1:] >= x[1:] @ y[:-1] else ring.flipped(0)
