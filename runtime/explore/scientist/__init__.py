"""The explore scientist: a baseline that infers the hidden rule from what a model would see.

It shows how much of a score can be earned from the observations alone. So it has no access to an episode, and
learns only from `turn.history`. It does know the four families of rule, and how a score becomes utilities. On
each turn it goes through these steps:

1. Invert (`observations.py`). A case has a hidden score from -1 to 1, and each action's utility is a
   known function of it. A probe shows every utility, which pins the score down. Feedback may show one
   utility, which can fit two intervals. Either way, a case becomes an *observation*: a point, and the
   intervals in which its score lies.
2. Detect a change (`belief.py`). If a repeated probe gives other utilities, or a hypothesis has erred
   far more since some round than before it, the older observations are dropped, and it is kept as a prior.
   With noisy feedback only the errors count, and it takes more than the stated noise accounts for.
3. Fit (`fit_*.py`). A *hypothesis* is a set of lines, each from one field to the evidence, and a family
   that combines them: by sum, by minimum, by maximum, or by the first line that falls outside a *gate*.
   Sums are found by stepwise regression. In the other families each observation lies on just one line,
   so lines are found as in RANSAC: through a few random observations, keeping those that explain most.
4. Select (`model_selection.py`). Hypotheses are ranked by description length, in nats: the cost of
   their errors plus the cost of their free numbers. What is shared with the hypothesis before the last
   change costs little, so a rule that changed only in part needs fewer observations.
5. Act (`belief.py`, `probe_design.py`). It picks the action with the best utility, averaged over the
   likely hypotheses. Its probes repeat a few old cases to detect a change, look near a gate if there is
   one, and otherwise spread over the feasible cases.

What it believes depends only on the observations and their order. Fitting seeds its randomness from the
number of observations, and probing uses `turn.rng`. So an agent that is built afresh for a resume or a fork
reaches the same belief, and acts as the original would have.

The thresholds and costs in these modules are heuristics. `docs/benchmarks.md` has the scores that they earn.
"""
