"""The `updater` block, in the forms of SINGA 0.3."""

from collections.abc import Callable
from typing import Any

from singa.engine.formats.singa.conf.fields import Field

Keys = dict[str, Any]


def convert_updater(block: Field) -> Keys:
    rate = block.block("learning_rate")
    keys = block.choice("type", _RULES, "kSGD")(block) | {"learning_rate": rate.number("base_lr", 0.01)}
    if decay := block.number("weight_decay", 0):
        keys["weight_decay"] = decay
    keys |= rate.choice("type", _SCHEDULES, "kFixed")(rate)
    low, high = block.number("clip_low", 0), block.number("clip_high", 0)
    if high > low:
        keys["constraint"] = {"type": "clip_value", "low": low, "threshold": high}
        if keys["type"] in ("adadelta", "adam", "adamax"):
            block.note(f"The gradients are clipped as asked. SINGA's {keys['type']} skipped that.")
    return keys


def _momentum(block: Field, name: str) -> Keys:
    momentum = block.number("momentum", 0)
    return {"type": name, "momentum": momentum, "rate_in_velocity": True} if momentum else {"type": "sgd"}


def _epsilon(block: Field) -> Keys:
    return {"epsilon": block.number("delta", 1e-8)}


def _adaptive(block: Field, name: str) -> Keys:
    return {"type": name, **_epsilon(block), "epsilon_inside_root": True}


def _rho(block: Field) -> Keys:
    return {"rho": block.number("rho", 0.9)}


def _betas(block: Field) -> Keys:
    return {"beta1": block.number("beta1", 0.9), "beta2": block.number("beta2", 0.999)}


def _adam(block: Field) -> Keys:
    block.note("Adam corrects its bias here. SINGA 0.3 did not, so its first steps were larger.")
    return _adaptive(block, "adam") | _betas(block.block("adam_conf"))


def _adamax(block: Field) -> Keys:
    return {"type": "adamax", **_epsilon(block), **_betas(block.block("adamax_conf")), "bias_correction": False}


_RULES: dict[str, Callable[[Field], Keys]] = {
    "kSGD": lambda block: _momentum(block, "sgd"),
    "kNesterov": lambda block: _momentum(block, "nesterov"),
    "kAdaGrad": lambda block: _adaptive(block, "adagrad"),
    "kRMSProp": lambda block: _adaptive(block, "rmsprop") | _rho(block.block("rmsprop_conf")),
    "kAdaDelta": lambda block: {"type": "adadelta", **_epsilon(block), **_rho(block.block("adadelta_conf"))},
    "kAdam": _adam,
    "kAdaMax": _adamax,
    "kAdamMax": _adamax,
}


def rounded(number: float) -> float:
    """To float32's digits, which is all that SINGA kept."""
    return float(f"{number:.8g}")


def _schedule(name: str, **keys: Any) -> Keys:
    return {"schedule": {"type": name, **keys}}


def _step(rate: Field) -> Keys:
    settings = rate.block("step_conf")
    return _schedule("step", gamma=settings.number("gamma", 1), every_steps=settings.integer("change_freq"))


def _fixed_steps(rate: Field) -> Keys:
    """`base_lr` plays no part: the first rate holds from the start."""
    settings = rate.block("fixedstep_conf")
    steps = [step.as_integer() for step in settings.every("step")]
    rates = [each.as_number() for each in settings.every("step_lr")]
    if len(steps) != len(rates) or not any(rates):
        raise settings.mistake("`fixedstep_conf` needs a `step_lr` for each `step`, and one above 0.")
    if len(rates) == 1:
        return {"learning_rate": rates[0]}
    base, first = rates[0] or max(rates), 1 if rates[0] else 0
    factors = [rounded(each / base) for each in rates[first:]]
    return {"learning_rate": base} | _schedule("multi_step", at_steps=[0, *steps[1:]][first:], factors=factors)


def _linear(rate: Field) -> Keys:
    settings, base = rate.block("linear_conf"), rate.number("base_lr", 0.01)
    if base <= 0:
        raise rate.mistake("kLinear needs a `base_lr` above 0.")
    settings.note("The rate stays at `final_lr` after `change_freq` steps. In SINGA the line went on, even below 0.")
    return _schedule("linear", final=rounded(settings.number("final_lr") / base), steps=settings.integer("change_freq"))


def _inverse(rate: Field) -> Keys:
    settings = rate.block("inverse_conf")
    return _schedule("inverse", gamma=settings.number("gamma", 1), power=settings.number("pow", 0))


_SCHEDULES: dict[str, Callable[[Field], Keys]] = {
    "kFixed": lambda rate: {},
    "kStep": _step,
    "kFixedStep": _fixed_steps,
    "kLinear": _linear,
    "kExponential": lambda rate: _schedule(
        "exponential", gamma=0.5, every_steps=rate.block("exponential_conf").integer("change_freq")
    ),
    "kInverse": _inverse,
    "kInverseT": lambda rate: _schedule("inverse_time", time_constant=rate.block("inverset_conf").number("final_lr")),
}
