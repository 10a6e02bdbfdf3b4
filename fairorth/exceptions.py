"""The warnings and the error that fairorth raises."""

__all__ = ["CollapseWarning", "FairnessWarning", "InputWarning", "RequirementError"]


class RequirementError(ValueError):
    """No model could be proven to meet a requirement. The message says what could help.

    Examples
    --------
    >>> issubclass(RequirementError, ValueError)
    True
    """


class FairnessWarning(UserWarning):
    """An output may be less fair, or a figure less reliable, than it looks.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", FairnessWarning)  # stop instead of warning
    """


class CollapseWarning(UserWarning):
    """The representation holds next to nothing about the target.

    Examples
    --------
    >>> issubclass(CollapseWarning, UserWarning)
    True
    """


class InputWarning(UserWarning):
    """The input was read in a way worth checking, such as a column left out.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", InputWarning)  # once you have checked
    """
