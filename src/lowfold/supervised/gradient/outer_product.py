"""A fitted gradient field in the user's units: its values, outer products and directions."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from lowfold.arrays import beside, namespace
from lowfold.numerics import Array
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.parallel import row_chunks, thread_map
from lowfold.preprocessing.target import Response
from lowfold.state import saved

MAX_OUTER_PRODUCT_SIDE = 15_000


class Field(Protocol):
    """Gradients on principal coordinates, as combinations of the k columns of `basis`."""

    @property
    def basis(self) -> np.ndarray: ...

    @property
    def kernel_coefficients(self) -> np.ndarray: ...

    def gradients(self, X: np.ndarray) -> np.ndarray: ...


@saved("gradient_summary")
@dataclass(frozen=True)
class GradientSummary:
    """A field with its mean outer products, which are kept at k × k so that nothing is p × p.

    One is for the standardised response and one for the response as given.
    """

    field: Field
    coordinates: PrincipalCoordinates
    to_user: np.ndarray
    is_single: bool
    standard_product: np.ndarray
    user_product: np.ndarray

    @classmethod
    def of(
        cls, field: Field, X: np.ndarray, coordinates: PrincipalCoordinates, response: Response
    ) -> "GradientSummary":
        """Summarise `field` over the rows `X`, which are in principal coordinates."""

        def products(rows: slice) -> np.ndarray:
            gradients = field.gradients(X[rows])
            maps = (response.to_standard, response.to_user)
            return np.array([_summed_products(gradients, mixing) for mixing in maps])

        chunks = row_chunks(len(X), X.shape[1] * len(response.to_user), min_rows=512)
        standard, user = np.divide(sum(thread_map(products, chunks)), len(X))
        return cls(field, coordinates, response.to_user, response.is_single, standard, user)

    def gradients(self, X: Array) -> Array:
        mixed = beside(self.to_user.T, X) @ self.field.gradients(self.coordinates(X))
        gradients = namespace(X).tensordot(mixed, beside(self._basis_in_columns(), X), axes=1)
        return gradients[:, 0, :] if self.is_single else gradients

    def outer_product(self, columns: np.ndarray, kind: str) -> np.ndarray:
        if len(columns) > MAX_OUTER_PRODUCT_SIDE:
            raise ValueError(
                f"An outer product of {len(columns):,} columns would take "
                f"{8e-9 * len(columns) ** 2:.1f} GB. Choose at most {MAX_OUTER_PRODUCT_SIDE:,} "
                "with features=, for example features=reducer.ranking_ <= 100."
            )
        product = self.user_product
        if kind == "rkhs":
            product = _summed_products(self.field.kernel_coefficients, self.to_user)
        values, vectors = leading_eigenpairs(product)
        factor = self._basis_in_columns()[:, columns].T @ (vectors * np.sqrt(np.maximum(values, 0)))
        return factor @ factor.T

    def eigenpairs(self, count: int, standard: bool) -> tuple[np.ndarray, np.ndarray]:
        """The whole spectrum, and the first `count` directions in the user's units."""
        frame, triangle = np.linalg.qr(self.field.basis)
        product = self.standard_product if standard else self.user_product
        values, vectors = leading_eigenpairs(triangle @ product @ triangle.T)
        spectrum = np.pad(np.maximum(values, 0), (0, len(frame) - len(values)))
        return spectrum, self.coordinates.in_columns((frame @ vectors[:, :count]).T)

    def importances(self) -> np.ndarray:
        """Each standardised column's share of the mean squared gradient."""
        basis = self._basis_in_columns() * self.coordinates.deviations
        squares = np.maximum(np.sum(basis * (self.standard_product @ basis), axis=0), 0)
        return squares / (squares.sum() or 1)

    def ranked_importances(self) -> tuple[np.ndarray, np.ndarray]:
        """The `importances`, and their ranks from 1 for the largest."""
        shares = self.importances()
        return shares, np.argsort(np.argsort(-shares, kind="stable")) + 1

    def _basis_in_columns(self) -> np.ndarray:
        return self.coordinates.in_columns(self.field.basis.T)


def _summed_products(gradients: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Σ ggᵀ over the rows, and over the targets into which `mixing` combines the outputs."""
    flat = (np.linalg.qr(mixing.T, mode="r") @ gradients).reshape(-1, gradients.shape[2])
    return flat.T @ flat
