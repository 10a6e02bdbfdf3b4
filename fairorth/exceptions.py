"""The warnings and the error that fairorth raises."""

__all__ = ["CollapseWarning", "FairnessWarning", "InputWarning", "RequirementError"]


class RequirementError(ValueError):
    """No model could be proven to meet a requirement. The message says what could help.

    Examples
    --------
    >>> from fairorth import FairDecisionClassifier, FairScoreTransformer
    >>> from fairorth.datasets import load_german
    >>> scores = FairScoreTransformer(sensitive_columns="sex")
    >>> model = FairDecisionClassifier(scores, selection_rate=0.1, pos_label=1)
    >>> try:
    ...     model.fit(*load_german(return_X_y=True))
    ... except RequirementError as error:
    ...     print(error)
    No model could be proven to meet min_ratio=0.8. ... You can fit on about ... rows or more; ...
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
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", CollapseWarning)  # let a useless fit fail in a search
    """


class InputWarning(UserWarning):
    """The input was read in a way worth checking, such as a column left out.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", InputWarning)  # once you have checked
    """
