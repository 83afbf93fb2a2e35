"""The sampler of serve episodes: from a checked scenario to a stream of labelled tasks.

A stream is only a fair test if its tasks have properties that random rows rarely have. A set share must be
*hidden*: following the documents gives the wrong outcome. After a change, some must be *changed*: the
previous window's policy gives the wrong outcome. And whatever a test task depends on must have been shown by
serving tasks. So the sampler first decides what each task is to show, and then builds rows that show it.

Tasks that show the truth would also give it away to an agent that never reads a score. So the sampler does
not know the truth. It makes and certifies one stream for a *pair* of timelines, and `sample_episode` then
tosses a coin for which is in force. A spec that leaves only one timeline has it paired with itself.

A *component* is what can decide a task: a rule, a param that a task reads, or a taste profile. A *coverage
target* is one thing that a task can show, such as "a refund, hidden under the first timeline alone, in which
the rule `over_limit` holds".

From the outside in:

    episode.py              samples a stream for a pair, window by window, and tosses the coin
    pair.py                 draws two timelines that look the same from outside, and differ within
    slots.py                divides a phase's slots between the timelines, and picks a target for each
    window.py               remembers which targets can be met, and what the serving tasks have taught
    rejection.py            samples candidates until one meets the target, or the budget is spent
    candidates.py           samples one candidate: arguments and rows that meet their `require` lines
    constraint_builder.py   turns the target into constraints on the candidate
    local_search.py         changes the candidate's cells until those constraints are met

`targets.py` lists a window's targets, less those that `feasibility.py` rules out by logic alone.
`constraints.py` has the form of a constraint, and `call_terms.py` rewrites a rule's condition so that it
reads a candidate. `natural.py` takes the place of all this for a timeline that asks for no quotas, and
`given.py` for tasks that come from a file.

Three decisions explain most of the code:

- The search is a heuristic, and is not trusted. Every candidate is labelled afterwards by the
  evaluator that scores agents (`../world/labeling.py`), and is rejected if it misses its target. The bound on
  what can be scored without learning is counted from those labels. A weak search can cost time, loosen that
  bound or refuse a scenario, but cannot produce a wrong label.
- Every search has a budget, counted in work and not in seconds, so that a seed gives the same stream on
  any machine. An episode's failed attempts share one too. Each rejection is counted under its cause and its
  place in the spec. When a quota cannot be met, the author is shown the commonest one.
- Each slot has a random stream of its own. Within one, reordering two calls that use it, or evaluating
  eagerly what was lazy, changes the dataset that a seed compiles to.

Serving tasks come first because they set the limits of the test. For each hidden component they must supply
`evidence` tasks that it alone decides, and one task close to each side of each of its numeric thresholds. A
test task is then rejected if it depends on a component with less evidence, or lies nearer to a threshold than
any serving task did, since the agent could only have guessed its answer.
"""
