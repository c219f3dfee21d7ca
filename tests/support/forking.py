"""Use PyTorch's threads in a fit, then work in a forked child. Exits 0 if the child agrees with its parent."""

import faulthandler
import multiprocessing
import sys

import torch
from samples import bars

import nextbar
from nextbar import recipes

torch.set_num_threads(2)
prices, settings = bars(days=300), {"iterations": 2, "hidden": 64}  # enough weights to share an operation
model = nextbar.Forecaster(**settings).fit(prices)
expected = model.predict().table


def work():
    faulthandler.dump_traceback_later(60, exit=True)
    torch.ones(10**6).exp()
    assert model.predict(prices).table.equals(expected)
    assert nextbar.Forecaster(**settings).fit(prices).predict().table.equals(expected)
    nextbar.backtest(prices, **settings)
    recipes.run("stacked-lstm", prices, epochs=1, t_step=5, compare=False)


child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
sys.exit(child.exitcode)
