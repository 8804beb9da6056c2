"""The names by which columns are known. Each pattern is for a name that `plain` has reduced."""

import re
from collections.abc import Iterable

THINGS = (
    "unit|engine|machine|asset|device|equipment|battery|cell|bearing|pump|motor|turbine|vehicle|specimen|component"
    "|truck"
)
_NUMBERED = "( ?(id|no|nr|num|number|name|index))?"

# A name that is clear needs no more evidence. One that is likely counts only if the column's values bear it out.
CLEAR_UNIT = rf"({THINGS}|serial){_NUMBERED}|esn|sn"
LIKELY_UNIT = rf"id|(run|case|system|item|part|filter|wheel){_NUMBERED}|\w+ id"
CLEAR_TIME = (
    rf"(cycles?|(time|operating|running|run|engine|flight|elapsed)( ?in)? ?(cycles?|hours|time)|age|hours|hrs)"
    rf"{_NUMBERED}|cycle count|time( (s|ms|h|min|sec|seconds|minutes|days))?"
)
LIKELY_TIME = r"t|time ?stamp|date ?(time)?|time ?step|step|days?|hour|minutes|seconds|weeks?|months?|mileage|odometer"
ANY_UNIT = f"{CLEAR_UNIT}|{LIKELY_UNIT}"
ANY_TIME = f"{CLEAR_TIME}|{LIKELY_TIME}"
DATE = r"(.* )?(date|date ?time|time ?stamp)"
SETTING = (
    r"((op|operational|operating) ?)?(settings?|conditions?|regime|mode|set|cond) ?\w{0,2}|(op|os|parameter|param) ?\d"
)

# Answers. A name for the whole life counts only on a column that is fixed for each life.
RUL = r"(.* )?(rul|ttf|remaining( useful)? (life|time|cycles|days|hours)|(time|cycles|days|hours) to fail\w*)( .*)?"
WHOLE_LIFE = (
    r"life ?(time|span)?|(cycle|total|useful) life|(max|last|total|final) (cycles?|time|life)|futime|eol|end of life"
    r"|(fail(ure)?|survival) (time|cycle|age)|(time|cycle|age) (at|of) failure"
)
ANSWER = rf"{RUL}|(label|target) ?\d*"

# Marks of failure. In the first two, true has a known meaning.
FAILED = rf"(({THINGS}) |is |has )?(failed|failure|event|broken|breakdown)( flag)?"
RUNNING = r"(is )?(censored|running|suspended|in service)"
CLEAR_FLAG = f"{FAILED}|{RUNNING}"
STATUS = rf"(({THINGS}) )?(status|state|outcome)"
_FAILURE_WORDS = (
    r"fail\w*|broke\w*|breakdown|censor\w*|dead|death|died|surviv\w*|replaced|outcome|status"
    r"|fall[ao]s?|aver[ií]as?|falhas?|guast[oi]|pannes?|d[ée]faillan\w+|ausf[aä]ll\w*|ausgefallen|defekt|kaputt"
    r"|awaria|arıza|отказ\w*|поломк\w*|статус|statut"
)
MAY_TELL_OF_FAILURE = rf"{FAILED}|{RUNNING}|(.* )?({_FAILURE_WORDS})( .*)?|.*(故障|失效|고장).*"

# Layouts.
_TAGS = "tag|sensor|signal|variable|parameter|metric|channel|measurement|point|feature|field"
TAG = rf"({_TAGS})( ?(id|name|type|path))?|name"
VALUE = r"((tag|sensor|measured) )?(value|val|reading)"
EVENT_KIND = r"((event|work|order|maintenance) ?)?(kind|type|code)|event|action|reason|category"


def plain(name: str) -> str:
    """Reduce a name to its words, so that "Unit_Number", "unitNumber" and "Unit number (#)" all give "unit number"."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z][a-z]|ID)", " ", name)
    without_measure = re.sub(r"[(\[].*", "", spaced)
    return " ".join(re.findall(r"[^\W_]+", without_measure.lower()))


def is_named(name: str, pattern: str) -> bool:
    """Tell whether a name matches a pattern, once it is reduced."""
    return re.fullmatch(pattern, plain(name)) is not None


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """Pick the names that match a pattern, once they are reduced."""
    return [name for name in names if is_named(name, pattern)]
