"""Adds the whole update to a step: groups, constraints, decay, the rule, and the moving average."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from singa.engine.arrays import Array
from singa.engine.errors import KeyPath, UserError, UserErrors
from singa.engine.graph.core import Graph, Value
from singa.engine.graph.expression import Expression, sqrt
from singa.engine.graph.ops.elementwise import Formulas, elementwise
from singa.engine.graph.ops.reduction import sum_of_squares
from singa.engine.nn.parameters import Parameter, depths_from_end, matches, unmatched
from singa.engine.updater.base import Group, Optimizer
from singa.engine.updater.loss_scale import LossScale
from singa.engine.updater.penalties import Constraint, Regularizer
from singa.engine.updater.schedules import Clock, ConstantRate, Schedule
from singa.engine.updater.update import Update


class Rule(NamedTuple):
    """An updater, the tensors that it trains, and where the job has it."""

    spec: Optimizer
    parameters: list[Parameter]
    key: KeyPath


@dataclass(frozen=True, eq=False)
class _Settings:
    """A group with the updater's settings filled in."""

    optimizer: Optimizer
    learning_rate: float
    decay_multiplier: float
    schedule: Schedule
    regularizer: Regularizer | None
    constraint: Constraint | None
    stop_step: float
    key: KeyPath


class Updater:
    def __init__(
        self, spec: Optimizer, rules: Sequence[Rule], parameters: Sequence[Parameter], clock: Clock, scales_loss: bool
    ) -> None:
        """`spec` is the job's own updater, which also decides on the moving average."""
        self.spec, self.clock = spec, clock
        self._settings = {one: settings for rule in rules for one, settings in self._assign(rule).items()}
        self._rate_shares = {
            one: rule.spec.layer_decay**depth
            for rule in rules
            if rule.spec.layer_decay
            for one, depth in depths_from_end(rule.parameters).items()
        }
        self._groups = sorted(set(self._settings.values()), key=lambda settings: (len(settings.key), settings.key))
        self._columns = {key: column for column, key in enumerate(self._coefficients(0))}
        self.row = Value((len(self._columns),))
        """This step's coefficients. The trainer feeds it from `coefficient_table`."""
        self.state: dict[Value, Parameter] = {}
        """Each tensor of optimizer state that the updates so far use, with the parameter that it serves."""
        self._state_by_name: dict[str, Value] = {}
        self.averages = {
            parameter: parameter.value.stored(parameter.name)
            for parameter in parameters
            if spec.ema is not None and not parameter.frozen
        }
        self.loss_scale = LossScale() if scales_loss else None

    def _assign(self, rule: Rule) -> dict[Parameter, _Settings]:
        spec, parameters, home = rule
        assigned: dict[Parameter, _Settings] = {}
        mistakes: list[UserError] = []
        for place, group in enumerate(spec.groups or []):
            key, free = (*home, "groups", place), [one for one in parameters if one not in assigned]
            mistakes += unmatched(group.match, [one.name for one in free], (*key, "match"))
            assigned |= dict.fromkeys(
                (one for one in free if matches(one.name, group.match)), self._fill(spec, group, key)
            )
        rest = self._fill(spec, Group(match=["*"]), home)
        assigned = {parameter: assigned.get(parameter, rest) for parameter in parameters}
        vectors = {
            settings: parameter
            for parameter, settings in assigned.items()
            if settings.optimizer.needs_matrices and len(parameter.shape) < 2
        }
        for settings, parameter in vectors.items():
            message = (
                f"{settings.optimizer.type_name} needs matrices or filters, but '{parameter.name}' is a vector. "
                "Name it in a group that matches only those, such as `conv*.weight`."
            )
            mistakes.append(UserError(message, settings.key))
        if mistakes:
            raise UserErrors(mistakes)
        return assigned

    def _fill(self, spec: Optimizer, group: Group, key: KeyPath) -> _Settings:
        optimizer = group.optimizer or spec
        return _Settings(
            optimizer,
            optimizer.learning_rate * group.learning_rate_multiplier,
            group.weight_decay_multiplier,
            group.schedule or spec.schedule or ConstantRate(),
            group.regularizer or spec.regularizer,
            group.constraint or spec.constraint,
            self.clock.steps(group.freeze_after_steps, group.freeze_after_epochs, math.inf),
            key,
        )

    def phases(self) -> list[int]:
        """The steps from which a different set of tensors trains."""
        stops = {settings.stop_step for settings in self._groups}
        return sorted({0, *(math.ceil(stop) for stop in stops if stop < self.clock.total_steps)})

    def training_at(self, step: int) -> list[Parameter]:
        return [parameter for parameter, settings in self._settings.items() if step < settings.stop_step]

    def rate(self, step: int) -> float:
        """The rate to show: that of the tensors in no group, else of the first group."""
        shown = self._groups[0] if self._groups else self._fill(self.spec, Group(match=["*"]), ())
        return shown.learning_rate * shown.schedule.at(step, self.clock)

    def _coefficients(self, step: int) -> dict[tuple[_Settings | None, str], float]:
        decay = self.spec.ema or 0
        numbers: dict[tuple[_Settings | None, str], float] = {
            (None, "intake"): 1 - (decay if self.spec.ema_warmup is False else min(decay, (1 + step) / (10 + step)))
        }
        for settings in self._groups:
            numbers[settings, "rate"] = settings.learning_rate * settings.schedule.at(step, self.clock)
            for name, number in settings.optimizer.coefficients(step).items():
                numbers[settings, name] = number
        return numbers

    def coefficient_table(self, steps: range) -> Array:
        return np.array([list(self._coefficients(step).values()) for step in steps])

    def add_updates(self, graph: Graph, gradients: Mapping[Parameter, Value]) -> None:
        """`gradients` are of the whole batch's mean loss, times any loss scale."""
        graph.label = "updater"
        finite = None
        if self.loss_scale is not None and gradients:
            finite = self.loss_scale.all_finite(graph, list(gradients.values()))
        factors = self._gradient_factors(graph, gradients)
        for parameter, gradient in gradients.items():
            graph.label, settings = parameter.name, self._settings[parameter]
            update = Update(graph, parameter, partial(self._state, parameter), partial(self._entry, settings))
            update.gradient, update.rate_share = update.read(gradient), self._rate_shares.get(parameter, 1)
            if parameter in factors:
                update.gradient *= update.read(factors[parameter])
            with graph.active():
                _apply(settings, update)
            update.finish(only_if=finite)
        graph.label = "updater"
        if self.loss_scale is not None and finite is not None:
            self.loss_scale.adjust(graph, finite)

    def add_averages(self, graph: Graph) -> None:
        for parameter, average in self.averages.items():
            graph.label, formulas = parameter.name, Formulas()
            old, intake = formulas.read(average), formulas.read(*self._entry(None, "intake"))
            formulas.write(average, old + intake * (formulas.read(parameter.value) - old))
            formulas.add_to(graph)

    def _entry(self, settings: _Settings | None, name: str) -> tuple[Value, int]:
        return self.row, self._columns[settings, name]

    def _state(self, parameter: Parameter, slot: str) -> Value:
        name = f"updater/{parameter.name}/{slot}"
        value = self._state_by_name.setdefault(name, parameter.value.stored(name))
        self.state[value] = parameter
        return value

    def _gradient_factors(self, graph: Graph, gradients: Mapping[Parameter, Value]) -> dict[Parameter, Value]:
        """The scalars that undo the loss scale and enforce limits on norms, for the gradients that need one."""
        factors: dict[Parameter, Value] = {}
        unscale = []
        if self.loss_scale is not None:
            unscale = [elementwise(graph, lambda scale: 1 / scale, self.loss_scale.scale)]
            factors = dict.fromkeys(gradients, unscale[0])
        measured: dict[object, tuple[Constraint, list[Parameter]]] = {}
        for parameter in gradients:
            constraint = self._settings[parameter].constraint
            if constraint is not None and constraint.measures is not None:
                together = id(constraint) if constraint.measures == "all" else parameter
                measured.setdefault(together, (constraint, []))[1].append(parameter)
        for constraint, members in measured.values():
            squares = sum_of_squares(graph, [gradients[member] for member in members])
            factors |= dict.fromkeys(
                members, elementwise(graph, partial(_limiting_factor, constraint), squares, *unscale)
            )
        return factors


def _limiting_factor(constraint: Constraint, squares: Expression, unscale: Expression | float = 1) -> Expression:
    return constraint.factor(sqrt(squares) * unscale) * unscale


def _apply(settings: _Settings, update: Update) -> None:
    optimizer, regularizer = settings.optimizer, settings.regularizer
    if settings.constraint is not None:
        update.gradient = settings.constraint.limit(update.gradient)
    if regularizer is not None:
        update.gradient += settings.decay_multiplier * regularizer.coefficient * regularizer.gradient(update.weight)
    decay = settings.decay_multiplier * optimizer.weight_decay
    if optimizer.decouples_decay:
        update.weight *= 1 - update.rate * decay
    else:
        update.gradient += decay * update.weight
    optimizer.apply(update)
