"""Published experiments, run again. A study is a module here and one line in `STUDIES`.

The module has a `TITLE`, a `SOURCE`, and two functions:

- `sweeps(quick)` names its calls of `compare`, each lacking only where to run and save;
- `analyse(results)` turns their `Comparison`s, under the same names, into a page's sections.
"""

STUDIES = {
    "frozenlake": "frozenlake",
    "cartpole": "cartpole",
    "cliff": "cliff",
    "racetrack": "racetrack",
    "banana": "banana",
    "maze": "maze",
    "figure-6.3": "figure_6_3",
}
