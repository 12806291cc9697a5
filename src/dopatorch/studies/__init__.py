"""Each topic's measures and figures, which an experiment lists as `module.function`.

Both take a `Results`. A measure returns a `Measure` for each column that it adds to `learners`. A figure
returns a `Plate`, or None where it does not apply. A figure that is listed under the same name as a measure
is the function `plot_<name>`.
"""
