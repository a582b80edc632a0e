"""The forecasting graph of `curve` version 2: from evenly spaced values to quantiles ahead."""
