"""The limit on a solve's coefficients, applied before its kernels are chosen."""

from dataclasses import replace

from shapedsl.model.problem import Problem
from shapedsl.refine import sizes
from shapedsl.refine.workspace import first_cut
from shapedsl.selection.settings import Settings, default_settings, with_settings
from shapedsl.selection.surrogate import few_rows
from shapedsl.spaces.catalogue import first_spaces
from shapedsl.spaces.interface import Spaces
from shapedsl.spaces.spec import Description


class Room:
    """The limit on a solve's size. It refuses a model that is too large with the widest spaces."""

    def __init__(self, problem: Problem) -> None:
        sizes.refuse_large_model(problem.model)
        self._problem, self._is_ample = problem, sizes.has_room_for_any(problem.model)
        self._settings = {} if self._is_ample else default_settings(problem)
        if not self._is_ample:
            self._problem = few_rows(problem)
            sizes.refuse_large_spaces(problem.model, self._spaces(self._settings))

    def allows(self, name: str, kernel: Description) -> bool:
        """Whether a function may have this kernel, beside the others' present ones."""
        if self._is_ample:
            return True
        settings = self._settings | {name: replace(self._settings[name], kernel=kernel)}
        return sizes.has_room(self._problem.model, self._spaces(settings))

    def take(self, name: str, kernel: Description) -> None:
        if not self._is_ample:
            self._settings[name] = replace(self._settings[name], kernel=kernel)

    def _spaces(self, settings: Settings) -> Spaces:
        problem = with_settings(self._problem, settings)
        return first_spaces(problem, first_cut(problem))
