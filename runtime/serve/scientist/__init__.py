"""The serve scientist: a baseline that infers the real policy from its scores, with no model.

It shows how much of a score can be earned from the feedback alone. So it is no `Baseline`, and gets no
environment and no episode. Like any plug-in that sets `request_as_data`, it gets the request and the
documents as data, and beyond that only what its own tool calls return and its scores. It knows that a policy
is a list of rules of which the first that holds decides, and nothing of those that the documents leave out.

It has two halves. The *agent* (`agent.py`) plays one task: it looks up the rows, and does what its belief
calls for. The *method* (`method.py`) is its memory: it learns from serving tasks, and hands the agent its
belief as texts (`belief.py`). So tests teach it nothing, and resume and fork rebuild it like any method.

After each score, the method goes through these steps:

1. Read the task (`trials.py`). What was done is right only if each call has certain *outcomes*: allowed, or
   refused with some verdict and reason. A score of 100 says that all of them had, and 0 that one had not.
2. Add it to the *evidence* (`evidence.py`), which holds the recent calls as arrays.
3. Fit (`hypothesis.py`). A *hypothesis* is a list of rules, with a history of *edits* for each *setting*: a
   limit, a set, a flag, or whether a rule is active. It starts as the documents. An edit holds from a certain
   time on, so a change of policy is one more edit, and needs no detector of its own.
4. Score it by description length, in nats: the cost of the scores that it does not explain, plus the cost of
   its edits and new rules (`priors.py`). An unexplained score costs less the more of them there have been,
   which is how it adapts to noisy feedback.
5. Search (`search.py`). Each limit moves to the median of the values that still fit. After a score that it
   does not explain, it tries the best edit of each setting, and the best new rule of one or two tests on any
   fields (`new_rules.py`). It also takes back its latest edits and tries again, since they were guesses.

It never explores on purpose, since it cannot tell a test from a serving task. A wrong guess, such as at a new
rule's reason, is refuted by its score, and the next best follows.

A param that sets what is due, such as a cap on a payment, can only be guessed (`amounts.py`).

A log's labels are learned in the same way: as the reasons of rules on the task itself, with the first label
for what no rule blocks (`../request_data.py`).

A pitch has no rules. There it pitches one attribute at a time, then all that scored, and learns from
any shortfall at which values they are liked (`tastes.py`).

Nothing here is random, and nothing is inferred from where the requests' values lie thickest. The priors are
heuristics. `docs/benchmarks.md` has the scores that they achieve.
"""
