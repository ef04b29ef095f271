"""Five array expressions, written once for vyre, NumPy and PyTorch."""


def define_expressions(xp, compute_max):
    """Return the expressions by name, as functions of arrays of the namespace `xp`.

    `compute_max` is its maximum along an axis, which PyTorch does not name `max`.
    """

    def apply_softmax(x):
        exponentials = xp.exp(x - compute_max(x, axis=-1, keepdims=True))
        return exponentials / xp.sum(exponentials, axis=-1, keepdims=True)

    def normalize_layer(x, gain, bias):
        centered = x - xp.mean(x, axis=-1, keepdims=True)
        variance = xp.mean(centered * centered, axis=-1, keepdims=True)
        return centered / xp.sqrt(variance + 1e-5) * gain + bias

    def apply_gelu(x):
        return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    def compute_normal_cdf(d):
        """Evaluate formula 26.2.17 of Abramowitz and Stegun at `d`."""
        k = 1 / (1 + 0.2316419 * xp.abs(d))
        series = -0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))
        tail = 0.39894228 * xp.exp(-0.5 * d * d) * k * (0.31938153 + k * series)
        return xp.where(d > 0, 1 - tail, tail)

    def price_calls(spot, strike, years):
        """Return Black-Scholes prices at a volatility of 0.3 and an interest rate of 0.02."""
        deviation = 0.3 * xp.sqrt(years)
        d = (xp.log(spot / strike) + 0.065 * years) / deviation
        discounted = strike * xp.exp(-0.02 * years)
        return spot * compute_normal_cdf(d) - discounted * compute_normal_cdf(d - deviation)

    def diffuse_heat(u):
        center = u[1:-1, 1:-1]
        return center + 0.1 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * center)

    return {
        "softmax": apply_softmax,
        "layer norm": normalize_layer,
        "GELU": apply_gelu,
        "Black-Scholes": price_calls,
        "stencil": diffuse_heat,
    }


def draw_arguments(rng, shape):
    """Return each expression's f32 host arguments by name, drawn from `rng` with `shape`."""
    x = rng.standard_normal(shape, "f4")
    positive = abs(x) + 1
    gain, bias = rng.standard_normal((2, shape[-1]), "f4")
    return {
        "softmax": (x,),
        "layer norm": (x, gain, bias),
        "GELU": (x,),
        "Black-Scholes": (positive, positive[::-1].copy(), positive / 2),
        "stencil": (x,),
    }
