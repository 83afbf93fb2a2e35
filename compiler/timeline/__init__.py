"""Windows and the changes between them, for every protocol that has them.

A change passes through three forms:

1. A *step* is a checked line of a `change` block (`check.py`, `model.py`). It may say `any` or give a range.
2. An *edit* is a step with those choices made for one episode (`changes.py`). It is still relative: it says
   "reverse `strict`", not "`strict` is true". Episodes store edits.
3. A *state* is what holds in a window: explore's hidden rule, or serve's policy.

Because edits are relative, a fork can insert a change and apply the later edits on top of it (`fork.py`).

A protocol says what a step can name (`check.ChangeVocabulary`) and what its verbs mean (`changes.Semantics`).
The table of verbs and `repeat` (`forms.py`), the order and lengths of windows, the limits, `any`, `restore`
and notices are all here. So are the `priors.py` of sampled params, and imperfect `feedback.py`.
"""
