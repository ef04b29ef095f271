"""Prices options by Monte Carlo, with the same bits on every device.

Usage: python option_pricer.py [PATHS]
"""

import math
import statistics
import sys
from typing import NamedTuple

import vyre
from vyre import Out, f32, f64


class Option(NamedTuple):
    spot: f32
    strike: f32
    rate: f32
    volatility: f32
    years: f32


@vyre.kernel
def simulate_paths(
    option: Option, step_count: int, seed: int, european: Out[f64], asian: Out[f64]
) -> None:
    """Store one path's discounted payoffs: of a call on its last price, and on its mean price."""
    path = vyre.invocation_id()
    rng = vyre.random.default_rng(seed, stream=path)
    dt = option.years / step_count
    drift = (option.rate - option.volatility**2 / 2) * dt
    diffusion = option.volatility * math.sqrt(dt)
    price = option.spot
    total = 0.0
    for _ in range(step_count):
        price *= math.exp(drift + diffusion * rng.standard_normal(f32))
        total += price
    discount = math.exp(-option.rate * option.years)
    european[path] = discount * max(price - option.strike, 0)
    asian[path] = discount * max(total / step_count - option.strike, 0)


def compute_black_scholes(option: Option) -> float:
    """Return the exact price of the European call."""
    deviation = option.volatility * math.sqrt(option.years)
    discounted_strike = option.strike * math.exp(-option.rate * option.years)
    d1 = math.log(option.spot / discounted_strike) / deviation + deviation / 2
    cdf = statistics.NormalDist().cdf
    return option.spot * cdf(d1) - discounted_strike * cdf(d1 - deviation)


def estimate_price(payoffs: vyre.DeviceArray) -> tuple[float, float]:
    """Return the mean of `payoffs`, and its standard error."""
    mean = float(vyre.ops.stats.mean(payoffs))
    return mean, math.sqrt(float(vyre.ops.stats.variance(payoffs)) / len(payoffs))


option = Option(spot=100, strike=105, rate=0.03, volatility=0.2, years=1)
path_count = int(sys.argv[1]) if sys.argv[1:] else 1 << 18
european, asian = vyre.empty(path_count), vyre.empty(path_count)
simulate_paths[path_count](option, 52, 2024, european, asian)

exact = compute_black_scholes(option)
price, error = estimate_price(european)
assert abs(price - exact) < 4 * error
print(f"European call: {price!r} +- {error:.3f}, where Black-Scholes gives {exact:.3f}")
price, error = estimate_price(asian)
print(f"Asian call: {price!r} +- {error:.3f}")
