"""The subject, day and trial that the path of a file names."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from dopatorch.animals.headings import SUBJECT_WORDS

_WORD = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # where one begins
_NUMBER = r"\d+(?:[A-Za-z]+(?![A-Za-z\d]))?"  # 7 or 7a
_CODE = r"(?:(?<=[ _#-])[a-z]|[A-Z])[A-Za-z]?\d+[A-Za-z]?|[A-Z](?![A-Za-z])"  # M12 or B
SUBJECT = re.compile(rf"{_WORD}(?i:({'|'.join(SUBJECT_WORDS)}|sub)(?:[ _-]?id)?)[ _#-]*({_NUMBER}|{_CODE})")
DATE = re.compile(r"(?<!\d)(20\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")
OCCASION = re.compile(
    r"(?i)(?:day|session|sess?|trial|week|phase|block|run|stage)[ _-]*\d+|probe\d*"
    r"|(?<![^/])(?:[dwt]\d+|\d\d[-._]\d\d(?:[-._]\d{2,4})?)(?![a-z\d])"
    r"|(?<![a-z])(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(?:pre|post|before|after)(?:[ _-]?(?:op|lesion|surgery|drug|test|training))?|morning|afternoon|am|pm"
    r"|training|test|acquisition|reversal|retention|baseline|habituation|cued|visible|hidden)(?![a-z])"
)


class Named(NamedTuple):
    """What a path such as control/rat7/day2_trial3.csv says."""

    species: str | None
    subject: str | None
    day: str | None
    trial: str | None
    folders: str
    """Those above the subject's, without what speaks of an occasion."""
    beside: str
    """Likewise, what stands beside the subject in its own folder's or file's name."""


def parse(file: str) -> Named:
    """The subject, day and trial that a file's path names."""
    path = re.sub(r"(DLC|DeepCut)_[^/]*$", "", str(PurePosixPath(file).with_suffix("")))

    def last(word: str) -> str | None:
        found = re.findall(rf"{_WORD}(?i:{word})[ _-]*(\d+)", path)
        return str(int(found[-1])) if found else None

    dates = ["-".join(fields) for fields in DATE.findall(path)]
    day = "/".join(filter(None, [last("day"), last("session|sess?")])) or (dates[-1] if dates else None)
    rest = OCCASION.sub("|", DATE.sub("|", path))
    matches = list(SUBJECT.finditer(rest))
    if not matches:
        return Named(None, None, day, last("trial"), _tidy(rest.rpartition("/")[0]), "")
    first = next(match for match in matches if match[2] == matches[-1][2])
    folders, _, prefix = rest[: first.start()].rpartition("/")
    prefix = re.sub(r"(?<![A-Za-z\d])\d+", "", prefix)  # a running number or a time of day
    suffix = re.match(r"[._ -](?:[A-Za-z]|\d\d?)(?![A-Za-z\d])", rest[first.end() :])  # as in rat7_b
    beside = f"{prefix}/{suffix[0]}" if suffix else prefix
    return Named(first[1].lower(), first[2], day, last("trial"), _tidy(folders), _tidy(beside))


def _tidy(path: str) -> str:
    names = (name.replace("|", "").strip(" _-.") for name in path.split("/"))
    return "/".join(filter(None, names))
