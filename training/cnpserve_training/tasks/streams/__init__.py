"""The synthetic prior of the forecaster: evenly spaced series of many kinds."""
