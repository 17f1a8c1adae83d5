"""What every result offers: a summary in words, a frame and a figure."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result(ABC):
    """Subclass it as a dataclass with ``repr=False``, so that it prints its summary."""

    @abstractmethod
    def summary(self) -> str:
        """What was found, and how, in a few lines."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The figures as a table."""

    @abstractmethod
    def plot(self) -> "Figure":
        """The figures as a picture."""

    def __repr__(self) -> str:
        return self.summary()
