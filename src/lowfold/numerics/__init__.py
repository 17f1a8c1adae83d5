"""Arithmetic on plain arrays, shared by every family."""

from typing import Any

# An array of any library that follows the array API standard; they share no static type.
Array = Any
