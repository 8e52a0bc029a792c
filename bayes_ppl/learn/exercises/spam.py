"""A suspicious word

{spam_share:.0%} of your mail is spam (`spam_share`). The word "prize" turns up in {in_spam:.0%} of
spam (`in_spam`) and in {in_wanted:.0%} of the mail that you want (`in_wanted`).

A message says "prize". Is it spam?

The prior is written for you: `spam` is 1 for spam and 0 for wanted mail. Add the observation.
"""

from typing import Any

import pymc as pm

import bayes_ppl as bp

LEVEL = "easy"
LESSON = 2
NUMBERS = {"spam_share": 0.3, "in_spam": 0.2, "in_wanted": 0.01}
OTHER_NUMBERS = [
    {"spam_share": 0.55, "in_spam": 0.13, "in_wanted": 0.04},
    {"spam_share": 0.08, "in_spam": 0.02, "in_wanted": 0.11},
]
STATES = {"spam": ["wanted", "spam"]}
HINTS = [
    "Whether a message has the word is a yes-or-no quantity too, so it is another pm.Bernoulli.",
    "Its probability depends on `spam`: pm.math.switch(spam, value_if_1, value_if_0).",
    "Tell PyMC that the word was there by passing observed=1.",
]
STARTER = """
spam = pm.Bernoulli("spam", p=spam_share)
# To do: how probable is the word, for each value of `spam`? And was it seen?
"""


def closed_form(spam_share: float, in_spam: float, in_wanted: float) -> dict[str, Any]:
    prior = bp.Discrete.two_cases(spam_share, "spam", "wanted")
    return {"spam": prior.update({"spam": in_spam, "wanted": in_wanted})}


def solution(spam_share: float, in_spam: float, in_wanted: float) -> pm.Model:
    with pm.Model() as m:
        spam = pm.Bernoulli("spam", p=spam_share)
        pm.Bernoulli("word", p=pm.math.switch(spam, in_spam, in_wanted), observed=1)
    return m
