"""The words by which an answer concludes, changes its mind, or sets something aside. Both parsers go by these."""

import re

CONCLUDES = re.compile(
    r"\b(?:so(?! far| that)|therefore|thus|hence|conclu\w+|overall|in summary|final(?:ly)?|answer|actually|really"
    r"|in fact"
    r"|closer (?:look|inspection)|second thought|looking again|re-?(?:examin|consider|evaluat)\w+|wait|correction:"
    r"|best|closest|(?:only|right|correct|most \w+)(?: \w+)? (?:option|choice|estimate|description)|total|net|leaves"
    r"|in this case|this means|i\.e|estimate|(?:but|however),? (?:it is|it's|the rotation is|[^,;]* (?:indicate"
    r"|suggest)s?))\b"
)
CHANGES_ITS_MIND = re.compile(
    r"\b(?:actually|wait|mistaken?|second thought|look(?:ing)? again|closer (?:look|inspection)|correction"
    r"|re-?(?:examin|consider|evaluat|assess|check)\w*|i was wrong|(?:updated|revised) answer|apolog\w+)\b"
)
SUPPOSES = re.compile(
    r"^\W*(?:(?:but|and|however|then|so|now|also)\W+)*(?:for (?:example|instance)|e\.g|suppose|had it|were it"
    r"|after an?\b"
    r"|let'?s (?:assume|say|check|try|test|consider)|let (?:us|me) (?:assume|say|check|try|test|consider)"
    r"|if (?!(?:i|we) (?:had to|were to (?:estimate|guess)|must|compare|look|(?:assume|consider|take)\D*,)))"
)
NEGATION = re.compile(
    r"(?:\b(?:not|no(?! doubt)|never|neither|nor|without|cannot|unlikely|rules? out|ruling out|eliminat\w+)\b|n't)"
)
# What is said of a wrong option.
TURNED_DOWN = (
    r"\b(?:does|do|did|is|are|seems?|can|will)(?: not|n't|not)\b|\btoo (?:\w+)|\b(?:incorrect|wrong|unlikely"
    r"|ruled out|eliminated|excluded|discounted|dismissed)|\b(?:less|least) likely"
)
REFUSAL = re.compile(
    r"(?:cannot|can't|can not|could not|couldn't|unable to|not able to|impossible to|not possible|isn't possible"
    r"|no way to"
    r"|difficult to|hard to|not feasible to)(?: \S+){0,4}? ?(?:determin|calculat|provid|giv|tell|say|measur|know|find"
    r"|estimat|answer|comput|quantif|specif|ascertain|assess|judg|infer|identif)"
    r"|(?:not enough|insufficient|not have enough|n't have enough) (?:\w+ )?(?:information|context|data)"
    r"|\b(?:do not|don't) know|\bi(?:'m| am) not sure|indetermin|undetermin|(?:rotation|angle) is (?:unknown|unclear)"
    r"|(?:would|will) need (?:to know|more|additional)"
)
