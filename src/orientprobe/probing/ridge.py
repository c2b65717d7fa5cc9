"""Ridge regression with an intercept, solved from a Gram matrix.

With K the centred Gram matrix of the training rows, the dual weights are c = A y, where
A = (K + αI)⁻¹ on the space of vectors that sum to zero. Leaving out a group g of rows gives the
residuals A[g, g]⁻¹ c[g], with no refit. One eigendecomposition of K gives A for every α.
"""

import numpy as np

ALPHAS = 0.5 * 10 ** np.linspace(10, -2, 100)
MOST_VALUES = 2**23  # in an array that is only a step on the way
SMALL_GROUP = 32


class Ridge:
    def __init__(self, gram: np.ndarray, train: np.ndarray, test: np.ndarray) -> None:
        kernel, self.cross = gram[np.ix_(train, train)], gram[np.ix_(test, train)]
        means = kernel.mean(axis=0)
        for matrix in (kernel, self.cross):
            matrix -= means
            matrix -= matrix.mean(axis=1, keepdims=True)
        # Lift the constant vector to the top of the spectrum, where it can be told apart and dropped.
        kernel += (2 * np.trace(kernel) + 1) / len(train)
        values, vectors = np.linalg.eigh(kernel)
        self.values, self.vectors = values[:-1].clip(0), vectors[:, :-1]

    def held_out_errors(self, targets: np.ndarray, groups: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        """[alphas, k]: the squared errors of `targets` [train, k], when each group is left out in turn."""
        inverse = 1 / (self.values[:, None] + alphas)
        errors = np.zeros((len(alphas), targets.shape[1]))
        _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        ordered, projected = np.argsort(group_of, kind="stable"), self.vectors.T @ targets
        for some in np.array_split(np.arange(len(alphas)), _parts(len(alphas), len(alphas) * targets.size)):
            # Every alpha's dual weights come from one product, which BLAS is far quicker at than at many.
            spectra = (inverse[:, some, None] * projected[:, None]).reshape(len(inverse), -1)
            duals = (self.vectors @ spectra).reshape(len(targets), len(some), -1)
            for size in np.unique(sizes):
                members = ordered[sizes[group_of[ordered]] == size].reshape(-1, size)
                held = 8 * members.size * size * (len(inverse) if size <= SMALL_GROUP else len(some))
                for rows in np.array_split(members, _parts(len(members), held)):
                    blocks, dual = _blocks(self.vectors[rows], inverse[:, some]), duals[rows].transpose(0, 2, 1, 3)
                    residuals = dual / blocks if size == 1 else _solve(blocks, dual)
                    errors[some] += np.einsum("gark,gark->ak", residuals, residuals)
        return errors

    def dual(self, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        return self.vectors @ (self.vectors.T @ targets / (self.values[:, None] + alphas))

    def sensitivity(self, dual: np.ndarray, alpha: float) -> np.ndarray:
        """For each test row, how far its prediction moves for each unit of noise in the Gram matrix."""
        reach = np.square(self.cross @ self.vectors / (self.values + alpha)).sum(axis=1)
        return np.linalg.norm(dual) * np.sqrt(1 + reach)


def _parts(items: int, values: int) -> int:
    return min(items, 1 + values // MOST_VALUES)


def _blocks(vectors: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """[groups, alphas, size, size]: each A[g, g], from the groups' rows of the eigenvectors."""
    groups, size, rank = vectors.shape
    if size > SMALL_GROUP:
        roots = ((vectors * np.sqrt(spectrum)) for spectrum in inverse.T)
        return np.stack([[each @ each.T for each in root] for root in roots], axis=1)
    down, across = np.triu_indices(size)
    entries = ((vectors[:, down] * vectors[:, across]).reshape(-1, rank) @ inverse).reshape(groups, len(down), -1)
    place = np.empty((size, size), int)
    place[down, across] = place[across, down] = np.arange(len(down))
    return entries.transpose(0, 2, 1)[:, :, place]


def _solve(blocks: np.ndarray, dual: np.ndarray) -> np.ndarray:
    """LAPACK is slow on a tiny matrix with many right-hand sides."""
    return np.linalg.inv(blocks) @ dual if blocks.shape[-1] < dual.shape[-1] else np.linalg.solve(blocks, dual)
