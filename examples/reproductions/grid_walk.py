"""A search on a grid without bounds, so that no chosen setting lies on an edge."""


def walk(evaluate, start, factors):
    """Climb from ``start`` until no step along any axis scores higher.

    ``evaluate`` takes a setting and returns a tuple that starts with its score. A step multiplies
    or divides one parameter by its factor. Returns the best setting and its tuple.
    """
    tried, best = [start], (start, evaluate(start))
    while untried := [each for each in neighbours(best[0], factors) if each not in tried]:
        tried.append(untried[0])
        result = evaluate(untried[0])
        if result[0] > best[1][0]:
            best = untried[0], result
    return best


def neighbours(setting, factors):
    for name, value in reversed(setting.items()):
        for moved in value * factors[name], value / factors[name]:
            yield setting | {name: max(round(moved), 1) if name == "max_iter" else round(moved, 12)}
