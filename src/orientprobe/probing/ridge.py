"""Ridge regression with an intercept, solved from a Gram matrix.

With K the centred Gram matrix of the training rows, the dual weights are c = A y, where
A = (K + αI)⁻¹ on the space of vectors that sum to zero. Leaving out a group g of rows gives the
residuals A[g, g]⁻¹ c[g], with no refit. One eigendecomposition of K gives A for every α.
"""

import numpy as np

ALPHAS = 0.5 * 10 ** np.linspace(10, -2, 100)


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

    def choose_alphas(self, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each column of `targets` [train, k], the alpha with the least squared held-out error."""
        return ALPHAS[self.held_out_errors(targets, groups).argmin(axis=0)]

    def held_out_errors(self, targets: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """[alphas, k]: the squared errors when each group is left out in turn."""
        projected = self.vectors.T @ targets
        inverse = 1 / (self.values + ALPHAS[:, None])
        errors = np.zeros((len(ALPHAS), targets.shape[1]))
        _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        ordered = np.argsort(group_of, kind="stable")
        for size in np.unique(sizes):
            members = ordered[sizes[group_of[ordered]] == size].reshape(-1, size)
            # A few groups at a time, which keeps them in cache across the alphas.
            for rows in np.array_split(members, min(len(members), 1 + members.size * len(self.values) // 2**16)):
                vectors = self.vectors[rows]
                for index, spectrum in enumerate(inverse):
                    weighted = vectors * spectrum
                    block = weighted @ vectors.transpose(0, 2, 1)
                    dual = (weighted.reshape(rows.size, -1) @ projected).reshape(*rows.shape, -1)
                    residuals = dual / block if size == 1 else np.linalg.inv(block) @ dual
                    errors[index] += np.einsum("grk,grk->k", residuals, residuals)
        return errors

    def dual(self, targets: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        return self.vectors @ (self.vectors.T @ targets / (self.values[:, None] + alphas))

    def sensitivity(self, dual: np.ndarray, alpha: float) -> np.ndarray:
        """For each test row, how far its prediction moves for each unit of noise in the Gram matrix."""
        reach = np.square(self.cross @ self.vectors / (self.values + alpha)).sum(axis=1)
        return np.linalg.norm(dual) * np.sqrt(1 + reach)
