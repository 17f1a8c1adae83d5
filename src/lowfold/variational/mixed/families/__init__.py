"""How y depends on its linear predictor. Adding a family means writing a subclass of `Family`."""

from lowfold.validation import check_choice
from lowfold.variational.mixed.families.base import Family, Form
from lowfold.variational.mixed.families.binomial import Binomial, Logit, Probit
from lowfold.variational.mixed.families.gaussian import Gaussian
from lowfold.variational.mixed.families.log_linked import Gamma, NegativeBinomial, Poisson

__all__ = [
    "FAMILIES",
    "Binomial",
    "Family",
    "Form",
    "Gamma",
    "Gaussian",
    "NegativeBinomial",
    "Poisson",
    "family_named",
]

# Each family by its links, of which the first is the default.
FAMILIES: dict[str, dict[str, type[Family]]] = {
    "gaussian": {"identity": Gaussian},
    "poisson": {"log": Poisson},
    "negative_binomial": {"log": NegativeBinomial},
    "gamma": {"log": Gamma},
    "bernoulli": {"logit": Logit, "probit": Probit},
    "binomial": {"logit": Logit, "probit": Probit},
}


def family_named(name: str, link: str | None = None) -> Family:
    """The family that a user's `family` and `link` stand for."""
    check_choice("family", name, list(FAMILIES))
    links = FAMILIES[name]
    if link is not None and link not in list(links):
        offered = " or ".join(map(repr, links))
        raise ValueError(f"The {name} family takes the link {offered}, not {link!r}.")
    return links[link or next(iter(links))]()
