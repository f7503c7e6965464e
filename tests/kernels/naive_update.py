"""The update rules as their papers and Caffe's documentation state them, in float64."""

import numpy as np

HISTORIES = {"SGD": 1, "Nesterov": 1, "AdaGrad": 1, "RMSProp": 1, "AdaDelta": 2, "Adam": 2}


def naive_step(rule, g, history, rate, momentum, momentum2, delta):
    """The step and the new history. For RMSProp, `momentum2` is rms_decay."""

    def running_mean(old, new, keep):
        return keep * old + (1 - keep) * new

    if rule in ("SGD", "Nesterov"):
        velocity = momentum * history[0] + rate * g
        return (velocity if rule == "SGD" else momentum * velocity + rate * g), [velocity]
    if rule in ("AdaGrad", "RMSProp"):
        old = history[0]
        squares = old + g**2 if rule == "AdaGrad" else running_mean(old, g**2, momentum2)
        return rate * g / (np.sqrt(squares) + delta), [squares]
    if rule == "AdaDelta":
        squares = running_mean(history[0], g**2, momentum)
        move = g * np.sqrt(history[1] + delta) / np.sqrt(squares + delta)
        return rate * move, [squares, running_mean(history[1], move**2, momentum)]
    mean, squares = running_mean(history[0], g, momentum), running_mean(history[1], g**2, momentum2)
    return rate * mean / (np.sqrt(squares) + delta), [mean, squares]
