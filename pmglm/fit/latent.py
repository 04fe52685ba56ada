"""What a fit says of its latent variables."""

from pmglm.arrays import Floats
from pmglm.design import Matrices
from pmglm.fit.core import FitCore
from pmglm.posterior.draws import Posterior
from pmglm.posterior.latent import Recovered


class Latents(FitCore):
    """The part of `Fit` that explores u, e, z and the other latent variables."""

    def _recovered(self, name: str | None, rows: Matrices | None, posterior: Posterior) -> Recovered:
        sampled = self._run.latents if rows is None else {}
        return Recovered(self._spec.family.require_latent(name), posterior, rows, sampled)

    def _latent_draws(self, name: str | None, rows: Matrices | None, posterior: Posterior) -> Floats:
        """Rows x draws. Calls for different latents on the same rows and draws give one joint draw."""
        return self._recovered(name, rows, posterior).draws()
